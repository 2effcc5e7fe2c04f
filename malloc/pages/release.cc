// How free spans go back to the kernel: chosen under a lock, reported and released without one.
#include "dispatch/dispatcher.h"
#include "malloc/pages/heap.h"

namespace pinmalloc::heap {

// A batch of spans on their way to the kernel. They are taken all at once, so no thread can be
// handed their pages, and a handler's own frees wait for a later batch.
class Heap::Release {
  public:
    explicit Release(Heap& heap) : heap_(heap), growth_(heap.growth_) {}

    void take_marked() {
        heap_.for_each_node([&](Node& node) {
            const Locked locked(node.mutex);
            while (Span* span = node.marked.pop_front()) spans_.push_back(span);
            node.marked_pages = {};
            heap_.report_levels(node, true);
        });
    }

    // From the nodes that retain most.
    void take_retained(Pages pages, std::size_t most_spans = SIZE_MAX) {
        const std::size_t spans_for_the_longest = most_spans / 2;
        while (pages && most_spans > 0) {
            Node* node = fullest_node();
            if (node == nullptr) return;
            const Locked locked(node->mutex);
            PageHeap& heap = node->pages;
            while (pages && most_spans > 0 && heap.retained()) {
                Span* span = most_spans > spans_for_the_longest ? heap.take_isolated() : nullptr;
                // With no descriptor for a split, whole spans go.
                if (span == nullptr)
                    span = heap.take_retained(heap.prepare() ? pages : heap.retained());
                pages -= span->pages();
                --most_spans;
                spans_.push_back(span);
            }
            heap_.report_levels(*node, true);
        }
    }

    void take_clean() {
        heap_.for_each_node([&](Node& node) {
            const Locked locked(node.mutex);
            for (std::size_t room = AddressSpace::most_holes; room > 0; --room) {
                Span* span = node.pages.take_clean();
                if (span == nullptr) break;
                spans_.push_back(span);
            }
        });
    }

    // A free run under `shortest_hole` keeps its addresses, since a hole costs a kernel mapping.
    bool run(Bytes shortest_hole) {
        bool any = false;
        while (Span* span = spans_.pop_front()) {
            const Pages backed = span->state == Span::State::unmapping ? Pages{} : span->pages();
            const Method method = plan(span, shortest_hole);
            PINMALLOC_ASSERT(!heap_.node_of(span).mutex.held());
            const Outcome outcome = method == Method::keep
                                        ? Outcome::clean
                                        : report_around(span->range(), [&](Range all) {
                                              return carry_out(method, span, all);
                                          });
            put_back(span, outcome, backed);
            any |= outcome != Outcome::refused;
        }
        return any;
    }

    // Where address space is limited, the program's own mappings and its forks need it too.
    bool run() { return !spans_.empty() && run(os::address_space_is_scarce() ? 512_KiB : 32_MiB); }

  private:
    enum class Method { keep, discard, unmap };
    enum class Outcome { clean, unmapped, refused };

    Node* fullest_node() {
        Node* fullest = nullptr;
        Pages most;
        heap_.for_each_node([&](Node& node) {
            const Locked locked(node.mutex);
            if (node.pages.retained() <= most) return;
            most = node.pages.retained();
            fullest = &node;
        });
        return fullest;
    }

    Method plan(Span* span, Bytes shortest_hole) {
        Node& node = heap_.node_of(span);
        const Locked locked(node.mutex);
        node.huge_pages.before_release(span->range());
        const Range run =
            node.pages.prepare() ? node.pages.with_clean_neighbours(span) : span->range();
        if (growth_.should_unmap(run, shortest_hole)) {
            node.pages.widen(span, run);
            return Method::unmap;
        }
        if (span->state == Span::State::unmapping) return Method::keep;
        if (span->state == Span::State::marked) return Method::discard;
        // A huge page may have made the clean pages beside this span resident too.
        const Range frames{align_down(span->begin, huge_page_size),
                           align_up(span->end, huge_page_size)};
        node.pages.widen(span, run.intersection(frames));
        // khugepaged would fill in a frame that is still partly in use.
        if (span->begin != frames.begin)
            growth_.advice.set(Range::at(frames.begin, huge_page_size), false);
        if (span->end != frames.end)
            growth_.advice.set({frames.end - huge_page_size, frames.end}, false);
        return Method::discard;
    }

    Outcome carry_out(Method method, const Span* span, Range range) {
        if (method == Method::unmap && unmap(range)) return Outcome::unmapped;
        const bool discarded = os::discard(range);
        if (span->state == Span::State::marked) {
            if (!os::map_afresh(range)) return Outcome::refused;
            growth_.advice.repeat(range);
            return Outcome::clean;
        }
        if (discarded) return Outcome::clean;
        // Locked pages go only with their mapping.
        return growth_.should_unmap(range, 0) && unmap(range) ? Outcome::unmapped
                                                              : Outcome::refused;
    }

    bool unmap(Range range) {
        heap_.map_->set_flags(range, 0);  // The addresses may be reused right after the call.
        return os::unmap(range);
    }

    void put_back(Span* span, Outcome outcome, Pages backed) {
        Node& node = heap_.node_of(span);
        const Locked locked(node.mutex);
        const Pages pages = span->pages();
        const bool marked = span->state == Span::State::marked;
        if (outcome != Outcome::unmapped)
            heap_.map_->set_flags(span->range(), PageMap::mapped_flag);
        switch (outcome) {
            case Outcome::clean: node.pages.put(span, Span::State::clean); break;
            case Outcome::unmapped:
                growth_.note_unmapped(span->range());
                node.pages.forget(span);
                break;
            case Outcome::refused:
                // Its pages may be anything now, so it stays out of use for good.
                if (marked) return;
                node.pages.put(span, Span::State::retained);
                heap_.report_levels(node, true);
                return heap_.budget_.note_refused(pages);
        }
        node.released += backed.bytes();
        // No budget would have kept a marked span.
        if (backed && !marked) heap_.budget_.note_released(backed);
    }

    Heap& heap_;
    Growth& growth_;
    SpanList spans_;
};

void Heap::release_surplus() {
    if (!has_surplus()) return;
    Release release(*this);
    release.take_marked();
    const auto [pages, most_spans] = budget_.surplus();
    release.take_retained(pages, most_spans);
    release.run();
}

bool Heap::release_all_but(Pages kept) {
    Release release(*this);
    put(caches_.take_all());
    release.take_marked();
    release.take_retained(Pages::in(usage().retained) - kept);
    return release.run();
}

bool Heap::release_part(const Span& slab, Range pages) {
    PINMALLOC_ASSERT(slab.state == Span::State::slab && slab.range().contains(pages));
    // A mark may be there for a live block's sake, and locked pages go only with their mapping.
    if (marks_.any(pages) || os::is_locked(pages.begin)) return false;
    Node& node = node_of(&slab);
    {
        const Locked locked(node.mutex);
        node.huge_pages.before_release(pages);
        // khugepaged would fill the frames in again.
        growth_.advice.set(
            {align_down(pages.begin, huge_page_size), align_up(pages.end, huge_page_size)}, false);
    }
    if (!report_around(pages, os::discard)) return false;
    const Locked locked(node.mutex);
    node.released += pages.size();
    return true;
}

void Heap::release_everything() {
    if (!budget_.is_automatic()) return;
    Release release(*this);
    put(caches_.take_all());
    release.take_marked();
    release.take_retained(Pages::in(usage().retained));
    release.run(0);
    // This comes second, since marked spans may only now have become clean ones.
    release.take_clean();
    release.run(0);
}

}  // namespace pinmalloc::heap
