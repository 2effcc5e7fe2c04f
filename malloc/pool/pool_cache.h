// The free blocks that one thread keeps of one pool.
//
// The owner uses them with no lock and no barrier: it marks itself busy, and then looks whether it
// is barred. A visitor, which holds the pool's lock, bars it, has the kernel run a barrier on every
// thread, and waits until it is not busy. So either the owner steps back to the lock, or the
// visitor waits for it. Under the lock the owner needs no mark.
#pragma once

#include <atomic>
#include <utility>

#include "malloc/pages/free_spans.h"
#include "malloc/small/size_classes.h"

namespace pinmalloc::heap {

// How much a thread may keep of one kind of block. It has earned more when it had to give blocks
// up, and then came back for some. So one that only frees keeps little, and one that has reached a
// steady state needs no lock.
class Earnings {
  public:
    void note_overflow() { overflowed_ = true; }
    bool earns_more() { return std::exchange(overflowed_, false); }

  private:
    bool overflowed_ = false;
};

// A stack of small blocks of one size class.
struct PoolBin {
    struct Slot {
        Address block;
        bool* is_live;  // In its slab's record.
    };

    // 0 if it is empty.
    Address pop() {
        if (top == bottom) return 0;
        --top;
        *top->is_live = true;
        return top->block;
    }
    bool push(Slot slot) {
        if (top == end) return false;
        *top++ = slot;
        return true;
    }
    std::size_t capacity() const { return end - bottom; }

    Slot* top = nullptr;
    Slot* bottom = nullptr;
    Slot* end = nullptr;
    Earnings earnings;
};

// Large blocks.
struct PoolSpans {
    // 0 unless one is at most a quarter too long.
    Address take(Pages pages, Bytes alignment) {
        Span* span = spans.best_fit(pages, alignment);
        if (span == nullptr || span->pages() > pages + pages / 4 ||
            (span->begin & (alignment - 1)) != 0) {
            return 0;
        }
        spans.remove(span);
        span->state = Span::State::large;
        return span->begin;
    }
    bool keep(Span* span) {
        if (spans.total() + span->pages() > capacity) return false;
        span->state = Span::State::cached;
        spans.insert(span);
        return true;
    }

    Pages capacity;
    Earnings earnings;
    FreeSpans spans;
};

struct alignas(cache_line_size) PoolCache {
    // What `use()` returns, or an empty value if the owner is barred.
    [[gnu::always_inline]] auto as_owner(auto use) {
        busy.store(true, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        const auto result = barred.load(std::memory_order_acquire) ? decltype(use()){} : use();
        busy.store(false, std::memory_order_release);
        return result;
    }

    std::atomic<bool> busy{false};
    std::atomic<bool> barred{false};
    bool may_hold_any = false;  // Under the lock. Until the owner next takes that, it stays barred.
    Links<PoolCache> links;
    PerClass<PoolBin> bins;
    PoolSpans large;
};

}  // namespace pinmalloc::heap
