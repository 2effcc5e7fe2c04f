#pragma once

#include <utility>

#include "malloc/pages/process_heap.h"
#include "malloc/small/biased_lock.h"
#include "malloc/small/remote_queue.h"

namespace pinmalloc::heap {

// The slabs that one thread owns. It outlives that thread, and passes to a later one.
// All but post() and try_collect() need `lock`, as its owner or as a visitor.
class ThreadHeap {
  public:
    void set_first_tag(Tag tag) { first_tag_ = tag; }
    Tag first_tag() const { return first_tag_; }

    // Free blocks, or none if memory has run out. With `just_one` the others stay in tadopter slab.
    Chain take(SizeClass size_class, bool just_one);

    // Puts a block back into its slab, which is one of this heap's.
    void put(FreeBlock* block, Span* slab) {
        PINMALLOC_ASSERT(lock.held() && slab->owner == this && slab->used != 0);
        block->next = std::exchange(slab->free, block);
        const bool was_full = slab->used == slab->capacity;
        if (--slab->used == 0 || was_full) [[unlikely]]
            refile(slab, was_full);
    }

    // The same if that changes no list, and is no double free.
    static bool try_put(FreeBlock* block, Span* slab) {
        if (slab->used == 1 || slab->used == slab->capacity || slab->free == block) return false;
        --slab->used;
        block->next = std::exchange(slab->free, block);
        return true;
    }

    // The same for a block that may be another heap's.
    void return_to_owner(FreeBlock* block);
    void collect_remote_frees();

    // Takes blocks that another thread has freed. If the owner is gone, or lets them pile up, the
    // caller sorts them into tadopter slabs itself.
    void post(SizeClass size_class, Chain chain, FreeBlock* last);
    // Collects the remote frees as a visitor, unless somebody is at work in this heap.
    void try_collect();

    // Moves a few slabs with free blocks to `adopter`. Returns whether there were any.
    bool hand_over(SizeClass size_class, ThreadHeap& adopter);

    BiasedLock lock;
    RemoteQueue remote;

  private:
    struct Slabs {
        SpanList with_room;  // Oldest first, which has had the most time to gather free blocks.
        std::size_t count = 0;
    };

    Span* add_slab(SizeClass size_class);
    void adopt(Span* slab);
    void refile(Span* slab, bool was_full);

    Tag first_tag_ = 0;
    PerClass<Slabs> slabs_{};
};

}  // namespace pinmalloc::heap
