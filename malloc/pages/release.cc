// How free spans go back to the kernel: chosen under a lock, reported and released without one.
#include "dispatch/dispatcher.h"
#include "dispatch/participants.h"
#include "malloc/pages/heap.h"

namespace pinmalloc::heap {
namespace {

constexpr unsigned most_spans_looked_at = 32;

// Of a span that is longer than need be, whole frames at its end go, since allocation prefers the
// beginning. A big buffer goes whole: a part has lost its registration all the same, and would
// stand beside the next one.
Range part_to_give_up(const Span* span, Pages wanted, bool is_listened_to) {
    const Range all = span->range();
    const Bytes size = Pages::to_hold(wanted.bytes()).bytes();
    const Address end = align_down(all.end, frame_size);
    Range range{end - align_up(size, frame_size), end};
    if (!all.contains(range) || range.empty())
        range = {all.end - std::min(size, all.size()), all.end};
    const bool goes_whole =
        span->pages() >= always_mapped_by_glibc &&
        (is_listened_to || Pages::in(all.size() - range.size()) < always_mapped_by_glibc);
    return goes_whole ? all : range;
}

}  // namespace

// The longest spans go first, as each costs a report and a system call. But registered ones go
// last.
Pages Heap::Node::give_up(Pages wanted) {
    Pages given;
    const auto part_of = [&](const Span* span) {
        return part_to_give_up(span, wanted - given, anyone_subscribed() && !retention.is_tuned());
    };
    const auto give_up_where = [&](auto may_go) {
        for (const State state : {State::retained, State::opened}) {
            while (given < wanted && pages.total(state) && pages.prepare()) {
                Span* span = pages.pool(state).find_among_longest(most_spans_looked_at, may_go);
                if (span == nullptr) break;
                const Range range = part_of(span);
                pages.put(pages.take_at(span, range).span, State::unwanted);
                given += Pages::in(range.size());
            }
        }
    };
    give_up_where([&](const Span* span) { return !is_registered(part_of(span)); });
    give_up_where([](const Span*) { return true; });
    return given;
}

void Heap::Node::give_up_sparse() {
    while (Span* span = pages.pool(State::sparse).longest()) {
        pages.remove(span, State::releasing);
        pages.put(span, State::unwanted);
    }
    sparse_seen = {};
}

// A batch of spans on their way to the kernel. They are taken all at once, so no thread can be
// handed their pages, and a handler's own frees wait for a later batch.
class Heap::Release {
  public:
    explicit Release(Heap& heap) : heap_(heap), growth_(heap.growth_) {}

    // Takes all that is unwanted or marked, once `choose(node)` has added to it.
    template <typename Choose>
    void take(Choose choose) {
        heap_.for_each_node([&](Node& node) {
            choose(node);
            take_pool(node, State::unwanted, State::releasing, SIZE_MAX);
            while (Span* span = node.marked.pop_front()) spans_.push_back(span);
            node.retention.note_level(node.retained());
        });
    }

    void take_clean() {
        heap_.for_each_node([&](Node& node) {
            take_pool(node, State::clean, State::unmapping, AddressSpace::most_holes);
        });
    }

    // Handlers may then let go of the pins that would keep a huge page whole.
    void announce() {
        bool is_held_up = false;
        for (const Span* span : spans_) is_held_up |= releasable(span) != span->range();
        if (!is_held_up) return;
        for (const Span* span : spans_) report_around(span->range(), [](Range) {});
        has_pins_.reset();
    }

    // A free run under `shortest_hole` keeps its addresses, since a hole costs a kernel mapping.
    bool run(Bytes shortest_hole) {
        bool any = false;
        while (Span* span = spans_.pop_front()) {
            span = cut_to(span, releasable(span));
            if (span == nullptr) continue;
            const Pages backed = span->state == State::unmapping ? Pages{} : span->pages();
            const bool unmaps = plan_to_unmap(span, shortest_hole);
            growth_.huge_pages.take_back(span->range());  // Or khugepaged would fill them in again.
            const Outcome outcome =
                !unmaps && !backed
                    ? Outcome::clean
                    : report_around(span->range(), [&](Range) { return carry_out(span, unmaps); });
            put_back(span, outcome, backed);
            any |= outcome != Outcome::refused;
        }
        return any;
    }

    // Where address space is limited, the program's own mappings and its forks need it too.
    bool run() {
        return !spans_.empty() &&
               run(os::address_space_is_scarce() ? 512_KiB : always_mapped_by_glibc.bytes());
    }

  private:
    enum class Outcome { clean, unmapped, refused };

    void take_pool(Node& node, State from, State to, std::size_t most) {
        for (Span* span; most > 0 && (span = node.pages.pool(from).longest()) != nullptr; --most) {
            node.pages.remove(span, to);
            spans_.push_back(span);
        }
    }

    // A pinned huge page cannot be split. Releasing a part of it would free nothing, and filling
    // that part again would take it twice. Nothing tells which pages are pinned.
    Range releasable(const Span* span) {
        const Range whole = growth_.huge_pages.without_partial(span->range());
        if (span->state != State::releasing || whole == span->range()) return span->range();
        if (!has_pins_) has_pins_ = growth_.huge_pages.may_be_pinned();
        return *has_pins_ ? whole : span->range();
    }

    // What lies outside `range` stays retained.
    Span* cut_to(Span* span, Range range) {
        if (range == span->range()) return span;
        Node& node = heap_.node_of(span);
        const Locked locked(node.mutex);
        if (range.empty() || !node.pages.prepare()) return keep(node, span), nullptr;
        if (range.end < span->end) keep(node, node.pages.split(span, range.end));
        if (range.begin > span->begin)
            keep(node, std::exchange(span, node.pages.split(span, range.begin)));
        return span;
    }

    static void keep(Node& node, Span* span) {
        node.pages.put(span, State::retained);
        node.retention.note_refusal(node.retained());
    }

    bool plan_to_unmap(Span* span, Bytes shortest_hole) {
        Node& node = heap_.node_of(span);
        const Locked locked(node.mutex);
        const Range run =
            node.pages.prepare() ? node.pages.with_clean_neighbours(span) : span->range();
        if (!growth_.should_unmap(run, shortest_hole)) return false;
        node.pages.widen(span, run);
        return true;
    }

    Outcome carry_out(const Span* span, bool unmaps) {
        const Range range = span->range();
        if (unmaps && unmap(range)) return Outcome::unmapped;
        const bool discarded = os::discard(range);
        if (span->state == State::marked) {
            if (!os::map_afresh(range)) return Outcome::refused;
            growth_.huge_pages.repeat(range);
            return Outcome::clean;
        }
        if (discarded) return Outcome::clean;
        // Locked pages go only with their mapping.
        return growth_.should_unmap(range, 0) && unmap(range) ? Outcome::unmapped
                                                              : Outcome::refused;
    }

    bool unmap(Range range) {
        heap_.map_->set_flags(range, 0);  // The addresses may be reused right after the call.
        if (os::unmap(range)) return true;
        heap_.map_->set_flags(range, PageMap::mapped_flag);
        return false;
    }

    void put_back(Span* span, Outcome outcome, Pages backed) {
        const bool marked = span->state == State::marked;
        // Its pages may be anything now, so it stays out of use for good.
        if (marked && outcome == Outcome::refused) return;
        if (marked && outcome == Outcome::clean)
            heap_.map_->set_flags(span->range(), PageMap::mapped_flag);
        Node& node = heap_.node_of(span);
        const Locked locked(node.mutex);
        if (outcome == Outcome::refused) return keep(node, span);
        node.released += backed.bytes();
        if (outcome == Outcome::clean) return node.pages.put(span, State::clean);
        growth_.note_unmapped(span->range());
        node.pages.forget(span);
    }

    Heap& heap_;
    Growth& growth_;
    SpanList spans_;
    std::optional<bool> has_pins_;
};

void Heap::settle() {
    if (is_reviewing_.exchange(true, std::memory_order_acquire)) return;
    const Time now = machine_.now();
    review(now);
    is_reviewing_.store(false, std::memory_order_release);
    Release release(*this);
    release.take([&](Node& node) {
        if (const Pages surplus = node.retention.surplus(node.retained()))
            node.retention.note_released(node.give_up(surplus), now);
    });
    release.run();
}

bool Heap::release_all_but(Pages kept) {
    put(caches_.take_all());
    Release release(*this);
    release.take([&](Node& node) {
        node.pages.check();
        node.give_up_sparse();
        node.give_up(node.resident() - kept);
        kept -= node.resident();
    });
    release.announce();
    return release.run();
}

void Heap::release_loans() {
    put(caches_.take_all());
    Release release(*this);
    release.take([&](Node& node) {
        node.give_up_sparse();
        node.give_up(node.retained() - frame_pages * 2);
    });
    release.run();
}

void Heap::release_everything() {
    if (never_releases()) return settle();
    put(caches_.take_all());
    Release release(*this);
    release.take([&](Node& node) {
        node.give_up_sparse();
        node.give_up(node.resident());
    });
    release.announce();
    release.run(0);
    // This comes second, since marked spans may only now have become clean ones.
    release.take_clean();
    release.run(0);
}

bool Heap::release_part(const Span& slab, Range pages, bool has_pins) {
    PINMALLOC_ASSERT(slab.state == State::slab && slab.range().contains(pages));
    // A mark may be there for a live block's sake, and locked pages go only with their mapping.
    if (marks_.any(pages) || os::is_locked(pages.begin)) return false;
    if (has_pins && huge_pages().without_partial(pages) != pages) return false;
    huge_pages().take_back(pages);
    if (!report_around(pages, os::discard)) return false;
    Node& node = node_of(&slab);
    const Locked locked(node.mutex);
    node.released += pages.size();
    return true;
}

bool Heap::may_release_block(const Span* span) const {
    return !is_tuned_ || span->pages() >= released_from_;
}

void Heap::release_block(Span* span, void (*unmap)(Range, void*), void* context) {
    const Range range = span->range();
    Node& node = node_of(span);
    {
        const Locked locked(node.mutex);
        count_out(node, span);
        node.released += range.size();
        node.pages.forget(span);
    }
    huge_pages().take_back(range);
    report_around(range, [&](Range) { unmap(range, context); });
    growth_.note_unmapped(range);
}

}  // namespace pinmalloc::heap
