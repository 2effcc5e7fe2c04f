#pragma once

#include <utility>

#include "base/pool.h"
#include "malloc/pages/budget.h"
#include "malloc/pages/free_spans.h"
#include "malloc/system/topology.h"

namespace pinmalloc::heap {

// Spans that were just freed, kept whole for the next slab or large block on the same processor,
// which then takes no lock and writes no cache line that another processor uses.
//
// A cache starts with no capacity. It earns some, out of the budget, whenever it misses a span
// after it has overflowed, and loses what a whole second did not need.
//
// Whoever sets a cache's `busy` flag has it to itself. Nobody waits for the flag: a cache that is
// busy is passed over. Caches are never unmapped, and join the list at its head, so any thread may
// walk it at any time.
class CpuCaches {
  public:
    static constexpr Pages longest_span = Pages::in(4_MiB + 64_KiB);
    static constexpr Pages most_capacity = Pages::in(32_MiB);

    struct Totals {
        Pages held;
        std::size_t spans = 0;
        Pages reused;
    };

    struct Cache;

    constexpr explicit CpuCaches(Budget& budget) : budget_(&budget) {}

    // A span of `least` to `most` pages, or null. If `may_lend`, it can be longer still.
    Span* take(Place place, Pages least, Pages most, Bytes alignment, bool may_lend = false);
    // Before a block's span is freed or resized.
    static void end_loan(Span* span) {
        if (span->excess) *span->lender -= std::exchange(span->excess, {}).count;
    }
    // These return the spans that the caller must put into their page heaps.
    SpanList put(Place place, Span* span);
    SpanList take_own(Place place);
    // The node has no retained span for `request`. Takes what this processor and idle ones hold.
    SpanList take_for_shortage(Place place, Pages request, Cache*& hand);
    // Takes what has lain unused since the last call, or else everything, with its capacity.
    SpanList shrink(bool to_nothing);
    SpanList take_all();

    Totals totals() const;

    void after_fork_in_child();

    struct alignas(64) Cache {
        // Whether its processor came back for spans that another had taken.
        enum class Wanted : std::uint8_t { unknown, taken, missed };

        void evict(Pages kept, SpanList& evicted);
        bool try_lend(Span* span, Pages request);
        bool gives_way(Pages request, Budget::Time now);

        std::atomic<bool> busy{false};
        bool used_lately = false;
        Wanted wanted = Wanted::unknown;
        Relaxed<std::uint8_t> node;
        unsigned shortages = 0;
        Budget::Time unused_since{};
        Pages capacity;
        Pages overflowed;  // And not missed since.
        Pages low_water;
        std::atomic<std::size_t> lent{0};  // Pages. Any thread may lower it.
        Relaxed<Pages> held;
        Relaxed<std::size_t> count;
        Relaxed<Pages> reused;
        Cache* next = nullptr;
        FreeSpans spans;
    };

  private:
    class Visit;

    Cache& own(Place place);
    Cache& add_cache(unsigned processor);
    Cache* after(const Cache* cache) const;

    Budget* budget_;
    std::atomic<Cache*> added_{nullptr};
    std::array<std::atomic<Cache*>, max_processors> by_processor_{};
    Arena arena_;
    std::atomic<bool> first_is_taken_{false};
    Cache first_;  // Also serves processors for whose own there is no memory.
};

}  // namespace pinmalloc::heap
