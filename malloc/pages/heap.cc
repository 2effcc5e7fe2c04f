// How spans are handed out and taken back. heap_release.cc has their way back to the kernel.
#include "malloc/pages/heap.h"

#include "base/clock.h"
#include "base/settings.h"

namespace pinmalloc::heap {
namespace {

constexpr Bytes longest_growth_step = 32_MiB;
constexpr unsigned shortages_per_growth = 64;

}  // namespace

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
    SpanList spans;
    if (may_shelve(span)) {
        spans = shelves_.put(span);
    } else {
        spans.push_back(span);
    }
    if (spans.empty()) return true;
    const Locked locked(mutex_);
    unshelve(spans);
    return true;
}

bool Heap::may_shelve(const Span* span) {
    return span->pages() <= Shelves::longest_span && settings().retain_limit == unlimited &&
           marks_.remove(span->range());
}

void Heap::unshelve(SpanList spans) {
    while (Span* span = spans.pop_front()) {
        span->shelved.store(false, std::memory_order_relaxed);
        put(span);
    }
}

bool Heap::needs_shelved_pages(Pages request) {
    // A shelved block may have been cut from a big buffer, which is to come back at its address.
    if (request >= PageHeap::buffer_size) return true;
    // Now and then fresh pages serve instead, so that a busy loop gets room for all its sizes.
    return !pages_.retains(request) && ++shortages_ % shortages_per_growth != 0;
}

void Heap::clear_shelves() {
    if (!shelves_.empty()) unshelve(shelves_.take_all());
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
    if (free_end < wanted_end && free_end == address_space_.frontier()) {
        if (!grow(wanted_end - free_end)) return false;
    }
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
    map_->set_all(slab);
    return slab;
}

void Heap::free_slab(Span* slab) {
    const Locked locked(mutex_);
    put(slab);
}

PageHeap::Taken Heap::take(Pages pages, Bytes alignment) {
    if (!shelves_.empty() && needs_shelved_pages(pages)) clear_shelves();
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
    const Bytes step = std::min(mapped_.bytes() / 2, longest_growth_step);
    Range range =
        address_space_.map(align_up(std::max(request, step), huge_page_size), Pages::grain());
    if (range.empty()) range = address_space_.map(request, Pages::grain());
    if (range.empty()) return false;
    if (!map_->add_mapping(range)) {
        os::cancel_map(range);
        address_space_.note_unmapped(range);
        return false;
    }
    huge_pages_.advise(range, request);
    pages_.add_clean(range);
    extent_ = extent_.hull(range);
    mapped_ += Pages::in(range.size());
    return pages_.prepare();
}

void Heap::count_taken(Pages pages, Pages fresh) {
    used_ += pages;
    if (used_.bytes() > peak_used()) peak_used_.store(used_.bytes(), std::memory_order_relaxed);
    if (fresh) retention_.note_fresh(fresh, coarse_now());
    update_surplus();
}

void Heap::put(Span* span) {
    used_ -= span->pages();
    if (marks_.remove(span->range())) {
        pages_.put(span, Span::State::retained);
    } else {
        span->state = Span::State::spoilt;
        spoilt_.push_back(span);
    }
    update_surplus();
}

void Heap::tick() {
    const Retention::Time due = next_review_.load(std::memory_order_relaxed);
    if (due == Retention::Time::max()) return;
    const Retention::Time now = coarse_now();
    if (now < due) return;
    const Locked locked(mutex_);
    retention_.review(pages_.retained(), now);
    update_surplus();
}

void Heap::update_surplus() {
    retention_.note_levels({used_, pages_.retained()});
    const bool surplus = automatic_release_ && (pages_.retained() > budget() || !spoilt_.empty());
    if (surplus != has_surplus()) has_surplus_.store(surplus, std::memory_order_relaxed);
    if (retention_.next_review() != next_review_.load(std::memory_order_relaxed)) {
        next_review_.store(retention_.next_review(), std::memory_order_relaxed);
    }
}

Pages Heap::budget() const {
    const Pages wanted = std::max(retention_.budget(used_), least_budget_);
    return std::min(wanted, Pages::in(settings().retain_limit));
}

void Heap::set_automatic_release(bool enabled) {
    const Locked locked(mutex_);
    automatic_release_ = enabled;
    update_surplus();
}

void Heap::set_least_budget(Pages pages) {
    const Locked locked(mutex_);
    least_budget_ = pages;
    update_surplus();
}

Heap::Usage Heap::usage() {
    const Locked locked(mutex_);
    clear_shelves();
    return {.mapped = mapped_.bytes(),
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
