#include "malloc/pages/page_heap.h"

namespace pinmalloc::heap {
namespace {

using State = Span::State;

constexpr std::size_t descriptors_per_call = 4;
// Bounds on the search for a run of retained and clean spans.
constexpr unsigned runs_to_try = 4;
constexpr unsigned longest_run = 16;
constexpr Pages longest_isolated = Pages::in(1_MiB);

bool is_free(const Span* span) {
    return span != nullptr && (span->state == State::retained || span->state == State::clean);
}

}  // namespace

bool PageHeap::prepare() {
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
    clean_.remove(span);
    forget(span);
    return true;
}

PageHeap::Taken PageHeap::take(Pages pages, Bytes alignment, bool only_clean) {
    Span* first = only_clean ? clean_.best_fit(pages, alignment) : nullptr;
    const Address place = !only_clean        ? find_place(pages, alignment, first)
                          : first != nullptr ? first->begin
                                             : 0;
    if (first == nullptr) return {};
    const Range range = Range::at(align_up(place, alignment), pages.bytes());
    while (first->end <= range.begin) first = free_span_beginning_at(first->end);
    return carve(first, range);
}

// Retained pages come first: they cost no fault, add nothing to RSS, and may still be registered.
Address PageHeap::find_place(Pages pages, Bytes alignment, Span*& first) {
    first = retained_.best_fit(pages, alignment);
    if (first != nullptr && !spares(first, pages)) return first->begin;
    if (first == nullptr && pages >= Pages::in(256_KiB)) {
        const Bytes size = pages.bytes() + align_down(alignment - 1, Pages::grain());
        Address place = 0;
        first = retained_.find_among_longest(runs_to_try, [&](const Span* span) {
            const Span* before = free_span_ending_at(span->begin);
            const Range run{(before != nullptr ? before : span)->begin, free_until(span)};
            if (run.size() < size) return false;
            place = std::min(span->begin, run.end - size);
            return true;
        });
        if (first != nullptr) {
            if (place < first->begin) first = free_span_ending_at(first->begin);
            return place;
        }
    }
    Span* clean = clean_.best_fit(pages, alignment);
    if (clean != nullptr) {
        if (first != nullptr) spared_ += pages;
        first = clean;
    }
    return first != nullptr ? first->begin : 0;
}

// If a short span were cut from a big retained buffer, that buffer would come back at another
// address and lose its registration. So clean pages serve short spans, up to a sixteenth of it.
bool PageHeap::spares(const Span* retained, Pages pages) {
    if (pages >= buffer_size) spared_ = {};
    return retained->pages() >= buffer_size && spared_ + pages < retained->pages() / 16 &&
           pages < buffer_size;
}

PageHeap::Taken PageHeap::extend(Span* span, Pages extra) {
    const Range range = Range::at(span->end, extra.bytes());
    if (free_until(span) < range.end) return {};
    Taken taken = carve(free_span_beginning_at(range.begin), range);
    forget(taken.span);
    span->end = range.end;
    map_->set_ends(span);
    taken.span = span;
    return taken;
}

// Makes one span of `range`, which begins in `first` and lies wholly in free spans.
PageHeap::Taken PageHeap::carve(Span* first, Range range) {
    Taken taken;
    for (Span* span = first;;) {
        PINMALLOC_ASSERT(is_free(span) && span->range().overlaps(range));
        const Range part = span->range().intersection(range);
        if (span->state == State::retained) {
            taken.dirty = taken.dirty.hull(part);
        } else {
            taken.clean = taken.clean.hull(part);
            taken.fresh += Pages::in(part.size());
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
    if (isolated_count_ != isolated_.size() && is_isolated(span))
        isolated_[isolated_count_++] = span;
}

// A slab that outlives its neighbours leaves a short retained span among released pages. If those
// stayed, they would come to fill the budget, and keep every frame from having a huge page again.
bool PageHeap::is_isolated(const Span* span) const {
    if (span->state != State::retained || span->pages() > longest_isolated) return false;
    const Span* before = free_span_ending_at(span->begin);
    const Span* after = free_span_beginning_at(span->end);
    return before != nullptr && after != nullptr;  // A retained one would have merged with it.
}

Span* PageHeap::take_isolated() {
    while (isolated_count_ != 0) {
        Span* span = isolated_[--isolated_count_];
        if (!is_isolated(span)) continue;
        retained_.remove(span);
        span->state = State::releasing;
        return span;
    }
    return nullptr;
}

Span* PageHeap::take_retained(Pages pages) {
    Span* span = retained_.longest();
    if (span == nullptr) return nullptr;
    const Bytes size = std::min(span->pages(), Pages::to_hold(pages.bytes())).bytes();
    span = carve(span, {span->end - size, span->end}).span;
    span->state = State::releasing;
    return span;
}

Span* PageHeap::take_clean() {
    Span* span = clean_.longest();
    if (span == nullptr) return nullptr;
    clean_.remove(span);
    span->state = State::unmapping;
    return span;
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
        forget(carve(free_span_ending_at(span->begin), {range.begin, span->begin}).span);
    }
    if (range.end > span->end) {
        forget(carve(free_span_beginning_at(span->end), {span->end, range.end}).span);
    }
    span->begin = range.begin;
    span->end = range.end;
    map_->set_ends(span);
}

void PageHeap::forget(Span* span) {
    PINMALLOC_ASSERT(!span->excess);
    span->state = State::unused;
    unused_.push_front(span);
    ++unused_count_;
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
    return span;
}

}  // namespace pinmalloc::heap
