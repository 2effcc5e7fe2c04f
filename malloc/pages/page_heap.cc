#include "malloc/pages/page_heap.h"

namespace pinmalloc::heap {
namespace {

// Bounds on the search for a run of free spans.
constexpr unsigned runs_to_try = 4;
constexpr unsigned longest_run = 16;

}  // namespace

bool PageHeap::add_descriptors() {
    while (unused_count_ < descriptors_per_call) {
        Span* span = arena_.make<Span>();
        if (span == nullptr) return false;
        span->node = node_;
        forget(span);
    }
    return true;
}

bool PageHeap::remove_clean(Range range) {
    Span* span = free_span_beginning_at(range.begin);
    if (span == nullptr || span->state != State::clean || span->end != range.end) return false;
    pool_of(span).remove(span);
    forget(span);
    return true;
}

PageHeap::Taken PageHeap::take(State state, Pages pages, Bytes alignment) {
    Span* span = pool(state).best_fit(pages, alignment);
    if (span == nullptr) return {};
    return take_at(span, Range::at(align_up(span->begin, alignment), pages.bytes()));
}

PageHeap::Taken PageHeap::take_run(State state, Pages pages, Bytes alignment) {
    const Bytes size = pages.bytes() + align_down(alignment - 1, Pages::grain());
    Address place = 0;
    Span* first = pool(state).find_among_longest(runs_to_try, [&](const Span* span) {
        const Span* before = free_span_ending_at(span->begin);
        const Range run{(before != nullptr ? before : span)->begin, free_until(span)};
        place = align_up(std::min(span->begin, run.end - size), alignment);
        return run.size() >= size;
    });
    if (first == nullptr) return {};
    if (place < first->begin) first = free_span_ending_at(first->begin);
    while (first->end <= place) first = free_span_beginning_at(first->end);
    return take_at(first, Range::at(place, pages.bytes()));
}

PageHeap::Taken PageHeap::extend(Span* span, Pages extra) {
    const Range range = Range::at(span->end, extra.bytes());
    if (free_until(span) < range.end) return {};
    Taken taken = take_at(free_span_beginning_at(range.begin), range);
    forget(taken.span);
    span->end = range.end;
    map_->set_ends(span);
    taken.span = span;
    return taken;
}

PageHeap::Taken PageHeap::take_at(Span* first, Range range) {
    Taken taken;
    for (Span* span = first;;) {
        PINMALLOC_ASSERT(is_free(span) && span->range().overlaps(range));
        const Range part{std::max(span->begin, range.begin), std::min(span->end, range.end)};
        if (span->state == State::clean) {
            taken.clean = taken.clean.hull(part);
            taken.fresh += Pages::in(part.size());
        } else if (span->state != State::opened) {
            taken.dirty = taken.dirty.hull(part);
        }
        pool_of(span).remove(span);
        if (span->begin < part.begin) insert(new_span({span->begin, part.begin}, span->state));
        if (span->end > part.end) {
            span->begin = part.end;
            insert(span);
        } else {
            forget(span);
        }
        if (part.end == range.end) break;
        span = free_span_beginning_at(part.end);
    }
    taken.span = new_span(range, State::large);
    map_->set_ends(taken.span);
    return taken;
}

Address PageHeap::free_until(const Span* span) const {
    for (unsigned i = 0; i < longest_run; ++i) {
        const Span* next = free_span_beginning_at(span->end);
        if (next == nullptr) break;
        span = next;
    }
    return span->end;
}

Span* PageHeap::split(Span* span, Address at) {
    PINMALLOC_ASSERT(!is_free(span) && span->begin < at && at < span->end);
    Span* tail = new_span({at, span->end}, span->state);
    tail->kind = span->kind;
    tail->is_dense = span->is_dense;
    span->end = at;
    map_->set_ends(span);
    map_->set_ends(tail);
    return tail;
}

void PageHeap::put(Span* span, State state) {
    PINMALLOC_ASSERT(!is_free(span) && span->state != State::unused);
    for (Span* neighbour : {free_span_ending_at(span->begin), free_span_beginning_at(span->end)}) {
        if (neighbour == nullptr || neighbour->state != state) continue;
        pool_of(neighbour).remove(neighbour);
        span->begin = std::min(span->begin, neighbour->begin);
        span->end = std::max(span->end, neighbour->end);
        forget(neighbour);
    }
    span->state = state;
    insert(span);
}

Range PageHeap::with_clean_neighbours(const Span* span) const {
    Range range = span->range();
    for (const Span* other :
         {free_span_ending_at(span->begin), free_span_beginning_at(span->end)}) {
        if (other != nullptr && other->state == State::clean) range = range.hull(other->range());
    }
    return range;
}

void PageHeap::widen(Span* span, Range range) {
    if (range.begin < span->begin) {
        forget(take_at(free_span_ending_at(span->begin), {range.begin, span->begin}).span);
    }
    if (range.end > span->end) {
        forget(take_at(free_span_beginning_at(span->end), {span->end, range.end}).span);
    }
    span->begin = range.begin;
    span->end = range.end;
    map_->set_ends(span);
}

void PageHeap::forget(Span* span) {
    span->state = State::unused;
    unused_.push_front(span);
    ++unused_count_;
}

void PageHeap::check() const {
    if constexpr (!assertions_enabled) return;
    for (const FreeSpans& spans : pools_) {
        Pages sum;
        spans.for_each([&](const Span* span) {
            const Span* next = free_span_beginning_at(span->end);
            PINMALLOC_ASSERT(is_own_and_free(span) && &pool(span->state) == &spans);
            PINMALLOC_ASSERT(map_->span(span->begin) == span && map_->span(span->end - 1) == span);
            PINMALLOC_ASSERT(map_->tag(span->begin) == 0 && map_->slab(span->begin) == nullptr);
            PINMALLOC_ASSERT(next == nullptr || next->state != span->state);
            sum += span->pages();
        });
        PINMALLOC_ASSERT(sum == spans.total());
    }
}

// The node comes first: the rest of another page heap's span may be changing.
bool PageHeap::is_own_and_free(const Span* span) const {
    return span != nullptr && span->node == node_ && is_free(span);
}

Span* PageHeap::free_span_ending_at(Address address) const {
    Span* span = map_->span(address - 1);
    return is_own_and_free(span) && span->end == address ? span : nullptr;
}

Span* PageHeap::free_span_beginning_at(Address address) const {
    Span* span = map_->span(address);
    return is_own_and_free(span) && span->begin == address ? span : nullptr;
}

void PageHeap::insert(Span* span) {
    PINMALLOC_ASSERT(is_free(span) && !span->range().empty());
    map_->set_ends(span);
    pool_of(span).insert(span);
}

Span* PageHeap::new_span(Range range, State state) {
    PINMALLOC_ASSERT(unused_count_ > 0 && (range.begin | range.end) % Pages::size == 0);
    Span* span = unused_.pop_front();
    --unused_count_;
    span->begin = range.begin;
    span->end = range.end;
    span->state = state;
    span->offset = 0;
    span->requested = range.size();
    return span;
}

}  // namespace pinmalloc::heap
