#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/settings.h"
#include "malloc/pages/page_heap.h"

namespace pinmalloc::heap {

// Large blocks that were just freed, kept whole for the next request on the same processor, which
// then needs neither the heap's lock nor a split. Nothing here waits: a shelf that is in use is
// passed over.
class Shelves {
  public:
    static constexpr Pages longest_span = Pages::in(1_MiB);

    static bool accepts(Pages n) {
        return n <= longest_span && settings().retain_limit == unlimited;
    }

    // A span of `pages` or a little more, or null.
    Span* take(Pages pages);
    // Returns what the caller must free instead: nothing, or `span` and whatever else has no room.
    SpanList put(Span* span);

    bool empty() const { return stocked_.load(std::memory_order_relaxed) == 0; }
    // Whether to clear the shelves before `heap` serves this request. It needs the heap's lock.
    bool are_needed_for(Pages request, const PageHeap& heap);
    SpanList take_all();

    void after_fork_in_child();

  private:
    struct alignas(64) Shelf {
        bool try_enter() { return !in_use.exchange(true, std::memory_order_acquire); }
        void leave() { in_use.store(false, std::memory_order_release); }
        Span* pop(std::size_t pages);
        void empty_into(SpanList& spans);

        std::atomic<bool> in_use{false};
        Pages total;
        std::uint64_t lengths = 0;  // Bit n - 1 is set if there is a span of n pages.
        std::array<SpanList, longest_span.count> by_length{};
    };

    Shelf& own_shelf();
    Pages capacity() const;
    std::uint64_t bit_of(const Shelf& shelf) const { return 1ULL << (&shelf - shelves_.data()); }

    std::array<Shelf, 32> shelves_{};
    // A bit for each shelf that may hold something.
    std::atomic<std::uint64_t> stocked_{0};
    // And for each that was ever used. These share the room.
    std::atomic<std::uint64_t> opened_{0};
    unsigned shortages_ = 0;
};

}  // namespace pinmalloc::heap
