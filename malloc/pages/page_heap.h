#pragma once

#include "base/pool.h"
#include "malloc/pages/free_spans.h"
#include "malloc/pages/page_map.h"

namespace pinmalloc::heap {

// Cuts spans from the memory that it was given, best fit first, and joins them again. It never
// touches that memory, and takes no lock.
class PageHeap {
  public:
    // From this size on, a retained span is likely a buffer that the program will ask for again.
    static constexpr Pages buffer_size = Pages::in(4_MiB);

    // What a caller got, and what that took.
    struct Taken {
        Span* span = nullptr;  // Null if nothing fits.
        Range dirty;           // Outside this, the new pages read as zero.
        Range clean;           // Outside this, they were retained.
        Pages fresh;           // How many of them were clean.

        void add(const Taken& more) {
            dirty = dirty.hull(more.dirty);
            clean = clean.hull(more.clean);
            fresh += more.fresh;
        }
    };

    constexpr explicit PageHeap(PageMap& map) : map_(&map) {}

    // Before it is given any pages. Page heaps that share a map leave each other's spans alone.
    void set_node(unsigned node) { node_ = static_cast<std::uint8_t>(node); }

    bool retains(Pages pages, Bytes alignment) const {
        return retained_.best_fit(pages, alignment) != nullptr;
    }
    std::size_t retained_spans() const { return retained_.count(); }
    Pages retained() const { return retained_.total(); }
    Pages clean() const { return clean_.total(); }

    // Makes sure of the descriptors for one call of any function below. False if out of memory.
    bool prepare();

    void add_clean(Range range) { put(new_span(range, Span::State::large), Span::State::clean); }

    // The reverse. False unless `range` is one clean span.
    bool remove_clean(Range range);

    // The span comes in the state `large`.
    Taken take(Pages pages, Bytes alignment, bool only_clean = false);
    // Lengthens a span into the free ones that follow it.
    Taken extend(Span* span, Pages extra);
    // Where the free spans that follow `span` end.
    Address free_until(const Span* span) const;
    // Returns the part from `at` on as a span of its own, in the same state.
    Span* split(Span* span, Address at);
    // `state` is `retained` or `clean`.
    void put(Span* span, Span::State state);

    // Takes up to `pages` of the longest retained span out of reach, for release; null if there is
    // none. The end goes, since allocation prefers the beginning.
    Span* take_retained(Pages pages);
    // The same for a short one that lies between clean ones.
    Span* take_isolated();
    Span* take_clean();
    // A span with the clean ones on either side of it.
    Range with_clean_neighbours(const Span* span) const;
    // Widens a span to `range`, all of which is free.
    void widen(Span* span, Range range);
    // Drops a span whose pages are no longer mapped.
    void forget(Span* span);

  private:
    FreeSpans& pool_of(Span* span) {
        return span->state == Span::State::clean ? clean_ : retained_;
    }
    Span* free_span_ending_at(Address address) const;
    Span* free_span_beginning_at(Address address) const;
    bool is_own_and_free(const Span* span) const;
    Address find_place(Pages pages, Bytes alignment, Span*& first);
    bool spares(const Span* retained, Pages pages);
    bool is_isolated(const Span* span) const;
    Taken carve(Span* first, Range range);
    void insert(Span* span);
    Span* new_span(Range range, Span::State state);

    PageMap* map_;
    std::uint8_t node_ = 0;
    Pages spared_;
    SpanList unused_;
    std::size_t unused_count_ = 0;
    Arena arena_;
    FreeSpans retained_;
    FreeSpans clean_;
    // Hints: these were isolated when they were freed.
    std::array<Span*, 64> isolated_{};
    std::size_t isolated_count_ = 0;
};

}  // namespace pinmalloc::heap
