#pragma once

#include "base/pool.h"
#include "malloc/pages/free_spans.h"
#include "malloc/pages/page_map.h"

namespace pinmalloc::heap {

// Cuts spans from the memory that it was given, and joins them again. It has a pool for each state
// of a free span, and no policy. It never touches that memory, and takes no lock.
class PageHeap {
  public:
    using State = Span::State;

    // What a caller got, and what that took.
    struct Taken {
        Span* span = nullptr;  // Null if nothing fits.
        Range dirty;           // Outside this, the new pages read as zero.
        Range clean;           // Outside this, they were backed by memory.
        Pages fresh;           // How many of them were clean.
    };

    constexpr explicit PageHeap(PageMap& map) : map_(&map) {}

    // Before it is given any pages. Page heaps that share a map leave each other's spans alone.
    void set_node(unsigned node) { node_ = static_cast<std::uint8_t>(node); }

    unsigned node() const { return node_; }

    const FreeSpans& pool(State state) const { return pools_[index_of(state)]; }
    Pages total(State state) const { return pool(state).total(); }

    // Makes sure of the descriptors for one call of any function below. False if out of memory.
    bool prepare() { return unused_count_ >= descriptors_per_call || add_descriptors(); }

    void add_clean(Range range) { put(new_span(range, State::large), State::clean); }
    // The reverse. False unless `range` is one clean span.
    bool remove_clean(Range range);

    // These give a span in the state `large`. The best fit in one pool:
    Taken take(State state, Pages pages, Bytes alignment);
    // One of the longest spans in that pool, and as much as it lacks from the free ones beside it:
    Taken take_run(State state, Pages pages, Bytes alignment);
    // A range that begins in the free span `first`, and lies wholly in free spans:
    Taken take_at(Span* first, Range range);

    // Lengthens a span into the free ones that follow it.
    Taken extend(Span* span, Pages extra);
    // Where the free spans that follow `span` end.
    Address free_until(const Span* span) const;
    Span* free_span_beginning_at(Address address) const;
    Span* free_span_ending_at(Address address) const;
    // Returns the part from `at` on as a span of its own, in the same state.
    Span* split(Span* span, Address at);
    void put(Span* span, State state);
    // Takes a free span out of its pool, into a state that has none.
    void remove(Span* span, State state) {
        pool_of(span).remove(span);
        span->state = state;
    }

    // A span with the clean ones on either side of it.
    Range with_clean_neighbours(const Span* span) const;
    // Widens a span to `range`, all of which is free.
    void widen(Span* span, Range range);
    // Drops a span whose pages are no longer mapped.
    void forget(Span* span);

    // Asserts what holds of every free span.
    void check() const;

  private:
    static constexpr std::size_t descriptors_per_call = 4;
    static constexpr std::size_t index_of(State state) {
        return static_cast<std::size_t>(state) - static_cast<std::size_t>(State::retained);
    }

    FreeSpans& pool_of(const Span* span) { return pools_[index_of(span->state)]; }
    bool is_free(const Span* span) const { return index_of(span->state) < pools_.size(); }
    bool is_own_and_free(const Span* span) const;
    bool add_descriptors();
    void insert(Span* span);
    Span* new_span(Range range, State state);

    PageMap* map_;
    std::uint8_t node_ = 0;
    SpanList unused_;
    std::size_t unused_count_ = 0;
    std::array<FreeSpans, 5> pools_;  // From `retained` to `clean`.
    Arena arena_;
};

}  // namespace pinmalloc::heap
