// How spans are handed out and taken back. release.cc has their way back to the kernel.
#include "malloc/pages/heap.h"

#include "base/clock.h"

namespace pinmalloc::heap {

PageHeap::Taken Heap::allocate_large(Pages pages, Bytes alignment) {
    if (pages <= Shelves::longest_span && alignment <= Pages::size) {
        if (Span* span = shelves_.take(pages)) {
            span->shelved.store(false, std::memory_order_relaxed);
            return {.span = span, .dirty = span->range(), .fresh = {}};
        }
    }
    const Locked locked(mutex_);
    return take(pages, alignment);
}

bool Heap::free_large(Address block) {
    Span* span = map_->span(block);
    if (span == nullptr || span->state != Span::State::large || span->begin != block ||
        span->shelved.exchange(true, std::memory_order_relaxed)) {
        return false;
    }
    const bool shelves = Shelves::accepts(span->pages()) && marks_.remove(span->range());
    SpanList spans = shelves ? shelves_.put(span) : SpanList{};
    if (!shelves) spans.push_back(span);
    if (spans.empty()) return true;
    const Locked locked(mutex_);
    unshelve(spans);
    return true;
}

void Heap::unshelve(SpanList spans) {
    while (Span* span = spans.pop_front()) {
        span->shelved.store(false, std::memory_order_relaxed);
        put(span);
    }
}

bool Heap::resize_large(Span* span, Pages pages) {
    const Locked locked(mutex_);
    if (!pages_.prepare()) return pages <= span->pages();
    if (pages < span->pages()) put(pages_.split(span, span->begin + pages.bytes()));
    const Pages extra = pages - span->pages();
    if (!extra) return true;
    clear_shelves();
    const Address wanted_end = span->end + extra.bytes();
    const Address free_end = pages_.free_until(span);
    const bool at_frontier = free_end == growth_.space.frontier();
    if (free_end < wanted_end && at_frontier && !grow(wanted_end - free_end)) return false;
    const PageHeap::Taken taken = pages_.extend(span, extra);
    if (taken.span == nullptr) return false;
    count_taken(extra, taken.fresh);
    return true;
}

bool Heap::free_front(Span* span, Address at) {
    const Locked locked(mutex_);
    if (!pages_.prepare()) return false;
    pages_.split(span, at);
    put(span);
    return true;
}

Span* Heap::allocate_slab(Pages pages) {
    const Locked locked(mutex_);
    Span* slab = take(pages, Pages::size).span;
    if (slab == nullptr) return nullptr;
    slab->state = Span::State::slab;
    return slab;
}

void Heap::free_slab(Span* slab) {
    PINMALLOC_ASSERT(slab->state == Span::State::slab && map_->tag(slab->begin) == 0);
    const Locked locked(mutex_);
    put(slab);
}

PageHeap::Taken Heap::take(Pages pages, Bytes alignment) {
    if (!shelves_.empty() && shelves_.are_needed_for(pages, pages_)) clear_shelves();
    if (!pages_.prepare()) return {};
    PageHeap::Taken taken = pages_.take(pages, alignment);
    if (taken.span == nullptr && grow(pages.bytes() + align_down(alignment - 1, Pages::grain()))) {
        taken = pages_.take(pages, alignment);
    }
    if (taken.span == nullptr && !shelves_.empty() && pages_.prepare()) {
        clear_shelves();
        taken = pages_.take(pages, alignment);
    }
    if (taken.span != nullptr) count_taken(pages, taken.fresh);
    return taken;
}

bool Heap::grow(Bytes request) {
    const Range range = growth_.grow(*map_, request);
    if (!range.empty()) pages_.add_clean(range);
    return !range.empty() && pages_.prepare();
}

void Heap::count_taken(Pages pages, Pages fresh) {
    used_ += pages;
    PINMALLOC_ASSERT(mutex_.held() && used_ + pages_.retained() <= growth_.mapped);
    if (used_.bytes() > peak_used()) peak_used_.store(used_.bytes(), std::memory_order_relaxed);
    if (fresh) fresh_pages_.fetch_add(fresh.count, std::memory_order_relaxed);
    if (fresh) budget_.retention.note_fresh(fresh, coarse_now());
    update_surplus();
}

void Heap::put(Span* span) {
    PINMALLOC_ASSERT(mutex_.held() && span->pages() <= used_);
    PINMALLOC_ASSERT(span->state == Span::State::large || span->state == Span::State::slab);
    used_ -= span->pages();
    if (marks_.remove(span->range())) {
        pages_.put(span, Span::State::retained);
    } else {
        span->state = Span::State::marked;
        marked_.push_back(span);
    }
    update_surplus();
}

void Heap::tick() {
    const Retention::Time due = budget_.next_review.load(std::memory_order_relaxed);
    if (due == Retention::Time::max() || coarse_now() < due) return;
    const Locked locked(mutex_);
    budget_.retention.review(pages_.retained(), coarse_now());
    update_surplus();
}

void Heap::override_policy(Pages least, bool automatic) {
    const Locked locked(mutex_);
    budget_.least = least;
    budget_.automatic = automatic;
    update_surplus();
}

Heap::Usage Heap::usage() {
    const Locked locked(mutex_);
    clear_shelves();
    return {.mapped = growth_.mapped.bytes(),
            .used = used_.bytes(),
            .peak_used = peak_used(),
            .retained = pages_.retained().bytes(),
            .released = released_.bytes()};
}

// Spans that other threads were releasing stay out of reach, since nobody knows how far they got.
void Heap::after_fork_in_child() {
    mutex_.reset();
    shelves_.after_fork_in_child();
    marks_.mend_after_fork();
}

}  // namespace pinmalloc::heap
