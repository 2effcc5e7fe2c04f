// How free spans go back to the kernel: chosen under the lock, reported and released without it.
#include "base/clock.h"
#include "malloc/pages/heap.h"
#include "report/dispatcher.h"

namespace pinmalloc::heap {

// A batch of spans on their way to the kernel. They are taken all at once, so no thread can be
// handed their pages, and a handler's own frees wait for a later batch.
class Heap::Release {
  public:
    explicit Release(Heap& heap) : heap_(heap), pages_(heap.pages_), space_(heap.growth_.space) {}

    void take_all_but(Pages kept) {
        heap_.clear_shelves();
        spans_ = std::exchange(heap_.marked_, {});
        while (pages_.retained() > kept) {
            // With no descriptor for a split, whole spans go.
            const Pages most = pages_.prepare() ? pages_.retained() - kept : pages_.retained();
            spans_.push_back(pages_.take_retained(most));
        }
        heap_.update_surplus();
    }

    void take_clean() {
        for (std::size_t room = space_.room_for_holes(); room > 0; --room) {
            if (Span* span = pages_.take_clean()) spans_.push_back(span);
        }
    }

    // A free run under `shortest_hole` keeps its addresses, since a hole costs a kernel mapping.
    bool run(Bytes shortest_hole = 32_MiB) {
        bool any = false;
        while (Span* span = spans_.pop_front()) {
            const Pages backed = span->state == Span::State::unmapping ? Pages{} : span->pages();
            const Method method = plan(span, shortest_hole);
            PINMALLOC_ASSERT(!heap_.mutex_.held());
            const Outcome outcome = report_around(
                span->range(), [method](Range range) { return carry_out(method, range); });
            put_back(span, outcome, backed);
            any |= outcome != Outcome::refused;
        }
        return any;
    }

  private:
    enum class Method { discard, unmap, map_afresh };
    enum class Outcome { clean, unmapped, refused };

    Method plan(Span* span, Bytes shortest_hole) {
        if (span->state == Span::State::marked) return Method::map_afresh;
        const Locked locked(heap_.mutex_);
        const Range run = pages_.prepare() ? pages_.with_clean_neighbours(span) : span->range();
        // Widening a hole costs no further mapping, and keeps short runs from splitting it.
        if ((run.size() >= shortest_hole && space_.room_for_holes() > 0) ||
            space_.borders_a_hole(run)) {
            pages_.widen(span, run);
            heap_.map_->set_flags(run, 0);  // The addresses may be reused right after the call.
            return Method::unmap;
        }
        // A huge page may have made the clean pages beside this span resident too.
        pages_.widen(span, run.intersection({align_down(span->begin, huge_page_size),
                                             align_up(span->end, huge_page_size)}));
        return Method::discard;
    }

    static Outcome carry_out(Method method, Range range) {
        if (method == Method::unmap && os::unmap(range)) return Outcome::unmapped;
        bool done = os::discard(range);
        if (method == Method::map_afresh) done = os::map_afresh(range);
        return done ? Outcome::clean : Outcome::refused;
    }

    void put_back(Span* span, Outcome outcome, Pages backed) {
        const Locked locked(heap_.mutex_);
        if (outcome != Outcome::unmapped)
            heap_.map_->set_flags(span->range(), PageMap::mapped_flag);
        switch (outcome) {
            case Outcome::clean: pages_.put(span, Span::State::clean); break;
            case Outcome::unmapped:
                heap_.growth_.mapped -= span->pages();
                space_.note_unmapped(span->range());
                pages_.forget(span);
                break;
            case Outcome::refused:
                // Its pages may be anything now, so it stays out of use for good.
                if (span->state == Span::State::marked) return;
                heap_.budget_.retention.note_refused(span->pages());
                pages_.put(span, Span::State::retained);
                backed = {};
        }
        heap_.released_ += backed;
        heap_.budget_.retention.note_released(backed, coarse_now());
        heap_.update_surplus();
    }

    Heap& heap_;
    PageHeap& pages_;
    AddressSpace& space_;
    SpanList spans_;
};

void Heap::release_surplus() {
    Release release(*this);
    if (const Locked locked(mutex_); has_surplus()) {
        // Going a little below the budget turns a stream of small releases into a few large ones.
        const Pages budget = budget_.at(used_);
        release.take_all_but(budget - std::min(budget, Retention::allowance) / 4);
    }
    release.run();
}

bool Heap::release_all_but(Pages kept) {
    Release release(*this);
    mutex_.lock();
    release.take_all_but(kept);
    mutex_.unlock();
    return release.run();
}

void Heap::release_everything() {
    Release release(*this);
    if (const Locked locked(mutex_); budget_.automatic) release.take_all_but({});
    release.run(0);
    // This comes second, since marked spans have only now become clean ones.
    if (const Locked locked(mutex_); budget_.automatic) release.take_clean();
    release.run(0);
}

}  // namespace pinmalloc::heap
