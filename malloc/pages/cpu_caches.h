#pragma once

#include <bit>
#include <utility>

#include "base/only_thread.h"
#include "base/pool.h"
#include "malloc/pages/span.h"
#include "malloc/system/topology.h"

namespace pinmalloc::heap {

// Spans that were just freed on one processor, kept whole for the next slab or large block there,
// which then takes no lock and writes no cache line that another processor uses.
//
// Whoever sets `busy_` has the cache to itself. Nobody waits for that flag: a cache that is busy is
// passed over.
class alignas(64) SpanCache {
  public:
    static constexpr Pages longest = Pages::in(4_MiB + 64_KiB);

    // A span of `pages`, or of up to a quarter more, that needs no other alignment. Or null.
    [[gnu::always_inline]] Span* take(Pages pages, Bytes alignment) {
        if (!enter()) return nullptr;
        const std::size_t word = pages.count / 64;
        const std::size_t bit = pages.count % 64;
        const std::uint64_t from_here = filled_[word] >> bit | filled_[word + 1] << 1 << (63 - bit);
        const std::size_t length = pages.count + std::countr_zero(from_here | 1ULL << 63);
        Span* span = length <= pages.count + pages.count / 4 ? stacks_[length] : nullptr;
        if (span != nullptr && (span->begin & (alignment - 1)) == 0) {
            stacks_[length] = span->links.next;
            filled_[length / 64] ^= std::uint64_t{span->links.next == nullptr} << length % 64;
            held_ = Pages{Pages(held_).count - length};
        } else {
            span = nullptr;
        }
        leave();
        return span;
    }

    unsigned node() const { return node_; }

    // False if there is no room, or the span is another node's.
    [[gnu::always_inline]] bool put(Span* span) {
        if (!enter()) return false;
        const Pages pages = span->pages();
        const bool fits = pages <= longest && held_ + pages <= capacity_ && span->node == node_;
        if (fits) {
            span->links.next = std::exchange(stacks_[pages.count], span);
            filled_[pages.count / 64] |= std::uint64_t{1} << pages.count % 64;
            held_ = held_ + pages;
        }
        leave();
        return fits;
    }

  private:
    friend class CpuCaches;

    // The exchange would be most of a call. A signal handler leaves before the thread goes on.
    bool enter() {
        if (!is_only_thread()) return !busy_.exchange(true, std::memory_order_acquire);
        if (busy_.load(std::memory_order_relaxed)) return false;
        busy_.store(true, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        return true;
    }
    void leave() {
        was_used_ = true;
        busy_.store(false, std::memory_order_release);
    }

    std::atomic<bool> busy_{false};
    Relaxed<bool> was_used_;  // Since the hand last passed.
    Relaxed<std::uint8_t> node_;
    unsigned processor_ = 0;
    Relaxed<Pages> held_;
    Pages capacity_;
    Pages overflowed_;  // And not missed since.
    SpanCache* next_ = nullptr;
    std::array<std::uint64_t, longest.count / 64 + 2> filled_{};
    std::array<Span*, longest.count + 64> stacks_{};  // By length.
};

// All processors' caches. One starts with no capacity, and earns some whenever it misses a span
// after it has overflowed. Bounds: `most_capacity` each, the limit for all, and half as much after
// each period. Caches are never unmapped, and join the list at its head, so any thread may walk it.
class CpuCaches {
  public:
    static constexpr Pages most_capacity = Pages::in(16_MiB);

    SpanCache& own(Place place);
    void note_miss(Place place, Pages pages);
    // Makes room for a span before any was missed, unless the limit has held the caches back. Once
    // it returns true, the limit needs setting again.
    bool make_room(Place place, Pages pages);

    // These return the spans that the caller must put into their page heaps.
    // The cache did not take `span`. All of it goes, and with that the sizes that are out of use.
    SpanList overflow(Place place, Span* span);
    // The node has no retained span for `request`. Takes what this processor and idle ones hold.
    SpanList take_for_shortage(Place place, Pages request);
    // Takes all, and divides each capacity by `divisor`. It can pass over the caches that were used
    // since it last did so.
    SpanList take_all(std::size_t divisor = 1, bool only_idle = false);

    // The capacity that all together have use for.
    Pages wanted() const;
    bool wants_more() const { return was_refused_; }
    void set_limit(Pages limit);
    Pages granted() const { return {granted_}; }

    struct Totals {
        Pages held;
        std::size_t spans = 0;
    };
    Totals totals();

    void after_fork_in_child();

  private:
    template <typename Change>
    static void visit(SpanCache& cache, Change change);
    static void evict(SpanCache& cache, SpanList& evicted);
    SpanCache* after(const SpanCache* cache) const;

    std::atomic<std::size_t> granted_{0};
    Relaxed<Pages> limit_;
    Relaxed<bool> was_refused_;
    Relaxed<bool> is_limited_;  // Asking again would be of no use.
    Relaxed<SpanCache*> hand_;
    std::atomic<SpanCache*> added_{nullptr};
    std::atomic<bool> first_is_taken_{false};
    Arena arena_;
    SpanCache first_;  // Also serves processors for whose own there is no memory.
    std::array<std::atomic<SpanCache*>, max_processors> by_processor_{};
};

}  // namespace pinmalloc::heap
