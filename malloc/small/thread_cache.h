#pragma once

#include "base/lifeline.h"
#include "malloc/small/bins.h"
#include "malloc/small/cache_budget.h"
#include "malloc/small/slab_heap.h"

namespace pinmalloc::heap {

// One thread's bins, and what fills, empties and sizes them. All but the fast paths takes `lock`.
class ThreadCache : public BinsWithSlots {
  public:
    // While the owner makes no call, each sweep moves a cache one step on.
    enum class State : std::uint8_t {
        active,
        marked,  // A visitor has marked the bins, and will come back for them.
        idle,    // The bins are empty and closed, and the thread does not count as its heap's.
    };

    ThreadCache();

    // ---- For the owner, with no lock held ----

    // Null if memory has run out.
    void* allocate(SizeClass size_class) {
        void* block = pop(size_class);
        return block != nullptr ? block : refill(size_class);
    }
    // For any small block. Returns whether the heap's retained memory may need a look.
    bool deallocate(void* block, Tag tag);

    // The rest of those two, after a pop() that failed and after a push() that overflowed.
    void* refill(SizeClass size_class);
    bool overflow(Bin bin);
    void flush(EmptiedSpans& emptied);

    // ---- For threads.cc, with `lock` held ----

    State state() const { return state_.load(std::memory_order_relaxed); }
    SlabHeap* heap() const { return heap_; }

    // For the owner. A cache that is idle, or moves to another heap, starts again.
    // `closing` is added to each tag that the bins accept: nothing, `guard_flag` or `no_tag`.
    void start(SlabHeap& heap, Tag closing, EmptiedSpans& emptied);
    // Whether the owner has made no call since this was last asked.
    bool has_been_quiet();
    // Returns whether there was any block. bins.h gives the protocol of these two.
    bool mark_bins();
    void drain_marked_bins(EmptiedSpans& emptied);
    void go_idle();
    void close_to_frees();
    // Changes the `closing` of a cache that is active.
    void open_to_frees(Tag closing);

    // Counts the blocks in the bins as free.
    void add_counts(SlabCounts& counts);

    SpinLock lock{LockRank::thread_cache};
    CacheBudget budget;
    Links<ThreadCache> links;
    Lifeline lifeline;

  private:
    enum class Event : std::uint8_t { none, refill, overflow, teardown };

    struct Layout {
        std::uint16_t bottom;  // The slot of the zero below the blocks.
        std::uint16_t capacity;
        Event last_event;
        std::uint8_t
            next_refill;  // In blocks. It doubles each time, and starts afresh with a thread.
    };

    void enter();
    void remove_marks();
    void check();

    std::size_t length(Bin bin) const { return heads.top(bin) - layout_[bin].bottom; }
    std::span<Address> blocks(Bin bin, std::size_t count) {
        return {&slots[layout_[bin].bottom + 1], count};
    }
    void set_length(Bin bin, std::size_t length);
    void flush_all_but(Bin bin, std::size_t kept, EmptiedSpans& emptied);

    bool note_event(Bin bin, Event event, EmptiedSpans& emptied);
    void resize(Bin bin, std::size_t capacity);
    void halve(Bin bin, EmptiedSpans& emptied);

    std::atomic<State> state_{State::idle};
    bool has_marks_ = false;
    std::uint8_t refills_ = 0;
    std::uint16_t refusals_ = 0;
    std::uint64_t slow_paths_ = 0;
    std::uint64_t heads_when_last_asked_ = 0;
    SlabHeap* heap_ = nullptr;  // Only the owner changes this.
    Bytes capacity_bytes_ = 0;
    std::array<Layout, bin_count + 1> layout_{};  // The last says where the others end.
};

}  // namespace pinmalloc::heap
