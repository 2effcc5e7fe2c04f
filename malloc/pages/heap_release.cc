// How free spans go back to the kernel: chosen under the lock, reported and released without it.
#include "base/clock.h"
#include "malloc/pages/heap.h"
#include "report/dispatcher.h"

namespace pinmalloc::heap {
namespace {

// A shorter free run keeps its addresses, since a hole costs a kernel mapping.
constexpr Bytes usual_shortest_hole = 32_MiB;

}  // namespace

void Heap::release_surplus() {
    mutex_.lock();
    // Going a little below the budget turns a stream of small releases into a few large ones.
    const Pages kept = budget() - std::min(budget(), Retention::allowance) / 4;
    const SpanList doomed = has_surplus() ? take_all_but(kept) : SpanList{};
    mutex_.unlock();
    release(doomed, usual_shortest_hole);
}

bool Heap::release_all_but(Pages kept) {
    mutex_.lock();
    const SpanList doomed = take_all_but(kept);
    mutex_.unlock();
    return release(doomed, usual_shortest_hole);
}

void Heap::release_everything() {
    mutex_.lock();
    if (!automatic_release_) return mutex_.unlock();
    SpanList doomed = take_all_but({});
    mutex_.unlock();
    release(std::exchange(doomed, {}), 0);

    // Only now, since spoilt spans have just become clean ones.
    mutex_.lock();
    for (std::size_t room = address_space_.room_for_holes(); room > 0; --room) {
        if (Span* span = pages_.take_clean()) doomed.push_back(span);
    }
    mutex_.unlock();
    release(doomed, 0);
}

// Taken all at once: no thread can be handed these pages, and a handler's own frees wait.
SpanList Heap::take_all_but(Pages kept) {
    clear_shelves();
    SpanList doomed = std::exchange(spoilt_, {});
    while (pages_.retained() > kept) {
        // With no descriptor for a split, whole spans go.
        doomed.push_back(
            pages_.take_retained(pages_.prepare() ? pages_.retained() - kept : mapped_));
    }
    update_surplus();
    return doomed;
}

bool Heap::release(SpanList doomed, Bytes shortest_hole) {
    bool any = false;
    while (Span* span = doomed.pop_front()) {
        const Pages backed = span->state == Span::State::vacating ? Pages{} : span->pages();
        const Method method = plan(span, shortest_hole);
        const Outcome outcome = report_around(
            span->range(), [method](Range range) { return carry_out(method, range); });
        put_back(span, outcome, backed);
        any |= outcome != Outcome::refused;
    }
    return any;
}

Heap::Method Heap::plan(Span* span, Bytes shortest_hole) {
    if (span->state == Span::State::spoilt) return Method::map_afresh;
    const Locked locked(mutex_);
    const Range run = pages_.prepare() ? pages_.with_clean_neighbours(span) : span->range();
    // Widening a hole costs nothing. Left alone, such runs pile up as islands that split the holes.
    if ((run.size() >= shortest_hole && address_space_.room_for_holes() > 0) ||
        address_space_.borders_a_hole(run)) {
        pages_.widen(span, run);
        map_->set_flags(run, 0);  // Now, as the addresses may be in new use right after the call.
        return Method::unmap;
    }
    // A huge page may have made the clean pages beside this span resident too.
    const Range huge_pages{align_down(span->begin, huge_page_size),
                           align_up(span->end, huge_page_size)};
    pages_.widen(span, run.intersection(huge_pages));
    return Method::discard;
}

Heap::Outcome Heap::carry_out(Method method, Range range) {
    if (method == Method::unmap && os::unmap(range)) return Outcome::unmapped;
    const bool discarded = os::discard(range);
    if (method == Method::map_afresh)
        return os::map_afresh(range) ? Outcome::clean : Outcome::refused;
    return discarded ? Outcome::clean : Outcome::refused;
}

void Heap::put_back(Span* span, Outcome outcome, Pages backed) {
    const Locked locked(mutex_);
    if (outcome != Outcome::unmapped) map_->set_flags(span->range(), PageMap::mapped_flag);
    switch (outcome) {
        case Outcome::clean: pages_.put(span, Span::State::clean); break;
        case Outcome::unmapped:
            mapped_ -= span->pages();
            address_space_.note_unmapped(span->range());
            pages_.forget(span);
            break;
        case Outcome::refused:
            // Its pages may be anything now, so it stays out of use for good.
            if (span->state == Span::State::spoilt) return;
            retention_.note_refused(span->pages());
            pages_.put(span, Span::State::retained);
            backed = {};
    }
    released_ += backed;
    retention_.note_released(backed, coarse_now());
    update_surplus();
}

}  // namespace pinmalloc::heap
