#include "malloc/small/heaps.h"

namespace pinmalloc::heap {

SlabHeap* Heaps::attach(unsigned index, SlabHeap* previous) {
    Node& node = nodes_[index];
    if (node.abandoned.empty() && node.group.count < most_per_node()) {
        if (SlabHeap* made = make(index)) node.abandoned.push_front(made);
    }
    const bool may_return = previous != nullptr && previous->node() == index &&
                            (previous->threads == 0 || node.abandoned.empty());
    SlabHeap* heap = may_return ? previous : node.abandoned.front();
    if (heap == nullptr) {
        heap = node.next_to_share != nullptr ? node.next_to_share : node.group.newest.load();
        if (heap == nullptr) return nullptr;
        node.next_to_share = heap->next();
    }
    if (heap->threads++ == 0) {
        node.abandoned.remove(heap);
        ++node.in_use;
    }
    return heap;
}

void Heaps::detach(SlabHeap& heap) {
    PINMALLOC_ASSERT(heap.threads != 0);
    if (--heap.threads != 0) return;
    nodes_[heap.node()].abandoned.push_front(&heap);
    --nodes_[heap.node()].in_use;
}

SlabHeap* Heaps::apart() {
    SlabHeap* heap = nodes_[max_nodes].group.newest;
    return heap != nullptr ? heap : make(max_nodes);
}

SlabHeap* Heaps::make(unsigned node) {
    SlabHeap* heap = arena_.make<SlabHeap>();
    if (heap != nullptr) heap->join(nodes_[node].group, node);
    return heap;
}

}  // namespace pinmalloc::heap
