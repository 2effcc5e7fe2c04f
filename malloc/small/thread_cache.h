#pragma once

#include "base/lifeline.h"
#include "malloc/small/bin_limits.h"
#include "malloc/small/bins.h"
#include "malloc/small/misuse.h"
#include "malloc/small/remote_buffer.h"

namespace pinmalloc::heap {

// All that one thread has for small blocks: the bins, and what fills and empties them.
//
// A bin that runs over is emptied, and stays shut until its class is next allocated. Meanwhile
// frees go straight to their slabs, so a thread that frees everything is left holding nothing.
class ThreadCache : public Bins {
  public:
    // Null if memory has run out.
    void* allocate(SizeClass size_class) {
        void* block = pop(size_class);
        return block != nullptr ? block : refill(size_class);
    }

    // After a failed try_push(). Returns whether the heap's retained memory may need a look.
    bool overflow(SizeClass size_class, FreeBlock* block);

    // Its commonest case, with no call: the bin is shut, and the slab stays partly used.
    bool try_pass_bin(SizeClass size_class, FreeBlock* block) {
        if (passed_[size_class] == 0 || !heap.lock.try_lock()) return false;
        const bool done = ThreadHeap::try_put(block, page_map.slab(address_of(block)));
        heap.lock.unlock();
        if (!done) return false;
        room[size_class] = 0;
        ++passed_[size_class];
        return true;
    }

    // Whether another thread's block is reused here, where it is hot. Tiny ones always go home, or
    // two threads would end up writing to one cache line. Others do now and then, or they would go
    // round here for ever, and miss the fast path each time.
    bool keeps_remote(SizeClass size_class) {
        return block_size(size_class) >= smallest_shared_block && has_room(size_class) &&
               ++remote_frees_ % remote_frees_per_return != 0;
    }

    // Returns every cached block to its slab's owner.
    void flush();
    void reset_limits();
    // For a forked child, where this cache's thread stopped at an unknown point.
    void drop_blocks();

    ThreadHeap heap;
    RemoteBuffer outgoing;
    Links<ThreadCache> links;
    Lifeline lifeline;

  private:
    static constexpr Bytes smallest_shared_block = 128;
    static constexpr unsigned remote_frees_per_return = 32;

    void* refill(SizeClass size_class);
    void empty_bin(SizeClass size_class);

    // For each class, the frees that have passed its bin since it was shut.
    PerClass<std::uint32_t> passed_{};
    BinLimits limits_;
    unsigned remote_frees_ = 0;
};

}  // namespace pinmalloc::heap
