// Which thread allocates from which slab heap. A thread has one to itself until the threads far
// outnumber the processors, so that what lies idle in heaps is bounded by the machine.
#pragma once

#include "base/pool.h"
#include "malloc/small/slab_heap.h"
#include "malloc/system/topology.h"

namespace pinmalloc::heap {

// Its user supplies the lock.
class Heaps {
  public:
    // A heap of `node`, by preference the thread's `previous` one. Null if memory has run out.
    SlabHeap* attach(unsigned node, SlabHeap* previous);
    void detach(SlabHeap& heap);

    // Whether a thread on `node` would get a better heap than this. Needs no lock.
    bool has_better(const SlabHeap& heap, unsigned node) const {
        if (heap.node() != node) return true;
        return heap.threads.load(std::memory_order_relaxed) > 1 &&
               nodes_[node].in_use.load(std::memory_order_relaxed) < most_per_node();
    }

    // One that belongs to no thread and to no node. Null if memory has run out.
    SlabHeap* apart();

    template <typename Visit>
    void for_each(Visit visit) {
        for (Node& node : nodes_) {
            for (SlabHeap* heap = node.group.newest; heap != nullptr; heap = heap->next())
                visit(*heap);
        }
    }

  private:
    struct Node {
        SlabHeap::Group group;
        List<SlabHeap> abandoned;  // Last abandoned first, whose slabs are the warmest.
        SlabHeap* next_to_share = nullptr;
        std::atomic<unsigned> in_use{0};
    };

    static unsigned most_per_node() {
        return std::clamp<unsigned>(4 * processors_in_use(), 8, 512);
    }

    SlabHeap* make(unsigned node);

    std::array<Node, max_nodes + 1> nodes_{};
    Arena arena_;
};

}  // namespace pinmalloc::heap
