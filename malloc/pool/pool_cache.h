// The free blocks that one thread keeps of one pool: about as many as it has taken out itself. So
// one that frees its own blocks soon needs no lock, and one that frees only others' keeps few.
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
    std::size_t taken = 0;  // From slabs, less those that it has put back.
};

// Large blocks. The newest stays out of the lists, since it is often the next to go.
class PoolSpans {
  public:
    // 0 unless one is at most a quarter too long.
    Address take(Pages pages, Bytes alignment) {
        const auto suits = [&](const Span* span) {
            return span != nullptr && span->pages() >= pages &&
                   span->pages() <= pages + pages / 4 && (span->begin & (alignment - 1)) == 0;
        };
        Span* span = newest_;
        if (!suits(span) && !suits(span = older_.best_fit(pages, alignment))) return 0;
        remove(span);
        span->state = Span::State::large;
        return span->begin;
    }
    bool keep(Span* span) {
        if (span->pages() > room) return false;
        room -= span->pages();
        span->state = Span::State::cached;
        if (Span* last = std::exchange(newest_, span)) older_.insert(last);
        return true;
    }
    // Null if there is none.
    Span* take_any() {
        Span* span = newest_ != nullptr ? newest_ : older_.longest();
        if (span != nullptr) remove(span);
        return span;
    }

    Pages room;  // What it has taken from the page heap, less what it has put back or keeps.

  private:
    void remove(Span* span) {
        span == newest_ ? void(newest_ = nullptr) : older_.remove(span);
        room += span->pages();
    }

    Span* newest_ = nullptr;
    FreeSpans older_;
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
