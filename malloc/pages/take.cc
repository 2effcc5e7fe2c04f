// Where a span comes from.
#include "dispatch/subscribers.h"
#include "malloc/pages/heap.h"

namespace pinmalloc::heap {
namespace {

// From this size on, a retained span is likely a buffer that the program will ask for again.
constexpr Pages buffer_size = Pages::in(4_MiB);

}  // namespace

// One request to one node, whose lock it holds but for calls of the kernel.
class Heap::Search : Immovable {
  public:
    Search(Heap& heap, Node& node, Place place, const Request& request)
        : heap_(heap),
          node_(node),
          pages_(node.pages),
          huge_pages_(heap.huge_pages()),
          locked_(node.mutex),
          place_(place),
          request_{request.pages, request.alignment, request.use, request.copied,
                   request.untouched || heap.needs_untouched_pages(place, request.pages)},
          kind_(Density::kind_of(request.use, request.pages)) {}

    // Pages that are backed by memory come first: they cost no fault, and may still be registered.
    Taken take() {
        if (is_kept_whole()) request_.pages = in_frames(request_.pages);
        guess();
        const bool found = from_sparse() || from(State::unwanted) || from_retained() ||
                           from_cpu_caches() || from_retained_and_beside() || from_lengthened() ||
                           from_open_frame() || from_clean_frames() || from_kernel() ||
                           from(State::clean);
        return found ? hand_out(taken_.span->range()) : Taken{};
    }

    // The kernel gives no more, so any page will do.
    Taken take_anything() {
        guess_ = {.may_inherit = true, .huge = {}};
        const bool found = from(State::unwanted) || from(State::retained) || from(State::opened) ||
                           from(State::sparse) || from_run(State::retained) || from(State::clean);
        return found ? hand_out(taken_.span->range()) : Taken{};
    }

    bool extend(Span* span, Pages least, Pages most) {
        const Address old_end = span->end;
        const auto lacks = [&](Pages pages) {
            return pages - Pages::in(pages_.free_until(span) - span->begin);
        };
        if (lacks(least) || pages_.free_span_beginning_at(old_end)->state == State::clean) {
            empty_caches(SpanCache::longest);
            if (is_better_moved(span, least)) return false;
        }
        if (lacks(least) && pages_.prepare()) {
            const Address at = pages_.free_until(span);
            const Range range = unlocked([&, least = lacks(least), most = lacks(most)] {
                return heap_.growth_.grow_at(at, least.bytes(), most.bytes());
            });
            if (!add(range)) return false;
            most = Pages::in(range.end - span->begin);  // Or others would settle in its way.
        }
        if (span->kind != kind_) {
            heap_.count_out(node_, span);
            count_in(span->pages());
            span->kind = kind_;
        }
        request_.pages = most - span->pages();
        guess();
        if (lacks(least) || !pages_.prepare()) return false;
        taken_ = pages_.extend(span, most - lacks(most) - span->pages());
        hand_out({old_end, span->end});
        return true;
    }

  private:
    // ---- The sources ----

    bool from(State state) { return from(state, request_.pages, request_.alignment); }
    bool from(State state, Pages pages, Bytes alignment) {
        if (pages_.total(state) < pages || (request_.untouched && state != State::clean))
            return false;
        Span* span = pages_.pool(state).best_fit(pages, alignment);
        return span != nullptr && from(span, align_up(span->begin, alignment));
    }
    bool from(Span* span, Address at) {
        if (pages_.prepare()) taken_ = pages_.take_at(span, Range::at(at, request_.pages.bytes()));
        return taken_.span != nullptr;
    }
    bool from_run(State state) {
        if (pages_.total(state) && !request_.untouched && pages_.prepare())
            taken_ = pages_.take_run(state, request_.pages, request_.alignment);
        return taken_.span != nullptr;
    }

    bool from_sparse() { return node_.density.is_sparse_by_habit(kind_) && from(State::sparse); }

    bool from_retained() {
        if (!guess_.may_inherit || request_.untouched) return false;
        const FreeSpans& retained = pages_.pool(State::retained);
        Span* span = retained.best_fit(request_.pages, request_.alignment);
        if (span == nullptr || spares(span)) return false;
        // A block that has moved will grow again, and the longest span has the most room for that.
        if (request_.use == Use::growing && request_.pages >= frame_pages)
            span = std::max(span, retained.longest(),
                            [](auto a, auto b) { return a->pages() < b->pages(); });
        return from(span, align_up(span->begin, request_.alignment));
    }

    bool from_cpu_caches() {
        if (is_sparing_ || !empty_caches(request_.pages)) return false;
        guess();
        return from_sparse() || from(State::unwanted) || from_retained();
    }

    bool from_retained_and_beside() {
        return guess_.may_inherit && !is_sparing_ && from_run(State::retained);
    }

    bool from_lengthened() {
        const Span* longest = pages_.pool(State::retained).longest();
        if (!is_kept_whole() || !guess_.may_inherit || request_.untouched || longest == nullptr ||
            longest->pages() < request_.pages / 4)
            return false;
        const Address end = pages_.free_until(longest);
        const Bytes lacking = (request_.pages - Pages::in(end - longest->begin)).bytes() +
                              align_down(request_.alignment - 1, Pages::grain());
        return lacking != 0 && pages_.prepare() &&
               add(unlocked([&] { return heap_.growth_.grow_at(end, lacking, lacking); })) &&
               from_run(State::retained);
    }

    bool from_open_frame() {
        return guess_.huge && (from(State::opened) || from_run(State::opened));
    }

    // Only a whole frame can get a huge page. The pieces of others wait for blocks that get none,
    // until they outweigh what is in use.
    bool from_clean_frames() {
        if (!guess_.huge) return from(State::clean);
        return from(State::clean, in_frames(request_.pages),
                    std::max(request_.alignment, frame_size)) ||
               (pages_.total(State::clean) > node_.used + Retention::allowance &&
                from(State::clean));
    }

    bool from_kernel() {
        if (!pages_.prepare()) return false;
        const Bytes size = (guess_.huge ? in_frames(request_.pages) : request_.pages).bytes() +
                           align_down(request_.alignment - 1, Pages::grain());
        const Bytes heap_size =
            (node_.used + node_.retained() + pages_.total(State::clean)).bytes();
        using For = Growth::For;
        const For purpose = request_.use == Use::growing ? For::growing_block
                            : is_kept_whole()            ? For::buffer
                                                         : For::anything;
        const auto [range, has_gap] =
            unlocked([&] { return heap_.growth_.grow(size, heap_size, purpose); });
        if (!add(range)) return false;
        if (!has_gap) return from_retained_and_beside() || from_open_frame() || from_clean_frames();
        const Address at = align_up(range.begin, request_.alignment);
        request_.pages = Pages::in(range.end - at);
        if (guess_.is_dense && guess_.huge) guess_.huge = request_.pages;
        return from(pages_.free_span_ending_at(range.end), at);
    }

    // ---- The policies ----

    void guess() {
        if (const auto kind = node_.density.in_question(kind_, request_.pages))
            node_.read_sample(kind, Density::Occasion::allocation);
        guess_ = node_.density.guess(kind_, request_.pages, node_.retained(), leads_);
        // As under glibc, any block may have what is no loan. But sparse ones that live on would
        // get that again and again.
        guess_.may_inherit |=
            std::max(node_.retained(), node_.density.untrusted_growth(kind_, request_.pages)) <=
                node_.retention.unquestioned() &&
            request_.pages < always_mapped_by_glibc;
        guess_.may_inherit |= heap_.is_tuned_;
        const bool is_big = request_.pages >= buffer_size && !guess_.is_sparse;
        if ((is_big || guess_.huge) && !huge_pages_.knows_system())
            unlocked([&] { huge_pages_.learn_system(); });
        // Where the system gives huge pages to all, glibc's big blocks have them.
        if (is_big && huge_pages_.are_given_to_all()) guess_.huge = request_.pages;
        if (!(leads_ || huge_pages_.are_possible(guess_.huge.bytes())) || heap_.growth_.is_locked())
            guess_.huge = {};
        // Most of its frame could serve nothing but shorter spans.
        if (request_.alignment > 2 * request_.pages.bytes()) guess_.huge = {};
    }

    // Where someone listens, no allocation can release such a buffer to make room for a longer one.
    // So it fills its frames and lies last, where it can be lengthened.
    bool is_kept_whole() const {
        return request_.pages >= always_mapped_by_glibc && anyone_subscribed();
    }

    // If a short span were cut from a big retained buffer, that buffer would come back at another
    // address and lose its registration. So other pages serve short spans, up to a sixteenth of it.
    bool spares(const Span* retained) {
        if (request_.pages >= buffer_size) node_.spared = {};
        is_sparing_ = request_.pages < buffer_size && request_.use != Use::growing &&
                      retained->pages() >= buffer_size &&
                      node_.spared + request_.pages < retained->pages() / 16;
        if (is_sparing_) node_.spared += request_.pages;
        return is_sparing_;
    }

    // One copy into retained pages is cheaper than faults for twice as much.
    bool is_better_moved(const Span* span, Pages pages) const {
        const Span* next = pages_.free_span_beginning_at(span->end);
        return pages >= frame_pages && pages < always_mapped_by_glibc &&
               (next == nullptr || next->state == State::clean) &&
               !node_.density.is_sparse(kind_) &&
               pages_.pool(State::retained).best_fit(pages * 2) != nullptr;
    }

    // ---- What follows ----

    Taken hand_out(Range range) {
        Span* span = taken_.span;
        span->kind = kind_;
        span->is_dense = guess_.is_dense;
        count_in(Pages::in(range.size()));
        if (const Pages new_pages = Pages::in(range.size() - taken_.dirty.size()))
            heap_.fresh_.fetch_add(new_pages.count, std::memory_order_relaxed);
        // Nothing rests on the guess where no page is fresh or on loan, and the kind does not grow.
        const bool is_loan =
            node_.retained() + Pages::in(range.size()) > node_.retention.unquestioned();
        const bool matters =
            taken_.fresh || (!guess_.is_sparse &&
                             (is_loan || node_.density.untrusted_growth(kind_, request_.pages)));
        const Range huge = taken_.fresh ? note_fresh() : Range{};
        if (matters && node_.density.wants_sample(kind_)) take_sample(range, huge);
        heap_.note_levels(node_);
        return taken_;
    }

    void count_in(Pages pages) {
        node_.used = node_.used + pages;
        node_.density.add_live(kind_, pages);
    }

    // Returns the frames that have got huge pages.
    Range note_fresh() {
        const Range huge = guess_.huge ? open_frames() : Range{};
        const Pages fresh = std::max(taken_.fresh, Pages::in(huge.size()));
        if (guess_.is_sparse) return huge;
        node_.retention.note_fresh(fresh, heap_.machine_.now());
        // Releasing a registered page costs the whole registration. So the holes between such
        // blocks stay, as they would under glibc, up to what is in use.
        const bool keeps_holes = leads_ && request_.pages < always_mapped_by_glibc &&
                                 node_.retained() <= node_.used + Retention::allowance;
        if (keeps_holes) node_.retention.lend(fresh);
        if (!is_sparing_ && !keeps_holes)
            node_.give_up(node_.retention.displaced(
                fresh, node_.retained(), std::min(node_.used - fresh, node_.density.proved())));
        return huge;
    }

    // The span that enters a clean frame decides the size of its pages. Nobody else may touch the
    // rest of that frame before the kernel knows.
    Range open_frames() {
        const Address begin = align_up(taken_.clean.begin, frame_size);
        Range frames{begin,
                     align_up(std::min(taken_.clean.end, begin + guess_.huge.bytes()), frame_size)};
        Span* rest = nullptr;
        if (const Address end = taken_.clean.end; frames.end > end && !frames.empty()) {
            Span* next = pages_.free_span_beginning_at(end);
            if (next != nullptr && next->state == State::clean && next->end >= frames.end &&
                pages_.prepare()) {
                if (leads_ && guess_.is_dense) {
                    const Bytes beyond = heap_.lead_.beyond_frame(node_.used).bytes();
                    frames.end = align_down(std::min(frames.end + beyond, next->end), frame_size);
                }
                rest = pages_.take_at(next, {end, frames.end}).span;
            } else {
                frames.end -= frame_size;
            }
        }
        if (frames.empty()) return {};
        const bool given = unlocked([&] {
            const bool are_huge = huge_pages_.give(frames);
            const Range ahead{align_down(taken_.clean.end, frame_size), frames.end};
            if (leads_) os::populate(ahead.intersection(frames));
            return are_huge || leads_;
        });
        if (rest != nullptr) pages_.put(rest, given ? State::opened : State::clean);
        if (given && !guess_.is_dense) node_.density.note_huge(kind_, Pages::in(frames.size()));
        return given ? frames : Range{};
    }

    // Of a block that grows, the program fills only the next few pages for certain.
    void take_sample(Range range, Range huge) {
        constexpr Bytes next_few = 64_KiB;
        if (request_.use == Use::growing)
            range = range.intersection(
                Range::at(range.begin + request_.copied + Pages::size, next_few));
        Sample sample(range);
        if (!sample) return;
        const Range pages = sample.range();
        const bool is_dirty = taken_.dirty.overlaps(pages);
        if (is_dirty || huge.overlaps(pages) || !taken_.clean.contains(pages)) {
            // A write would make the first small block of a slab wait for a huge page, or place one
            // on this node before the program has had its say.
            const bool is_left_zero =
                request_.use == Use::zeroed ||
                (!is_dirty && (request_.use == Use::slab || place_.first_touch));
            unlocked([&] { sample.prepare_resident(is_left_zero); });
            if (!is_left_zero) taken_.dirty = taken_.dirty.hull({range.begin, pages.end});
        }
        node_.density.watch(kind_, sample, taken_.span->pages());
    }

    // ---- Helpers ----

    static Pages in_frames(Pages pages) { return Pages::in(align_up(pages.bytes(), frame_size)); }

    template <typename Call>
    std::invoke_result_t<Call> unlocked(Call call) {
        const Unlocked unlocked(node_.mutex);
        return call();
    }

    bool empty_caches(Pages request) {
        const SpanList spans = heap_.caches_.take_for_shortage(place_, request);
        if (!spans.empty()) unlocked([&] { heap_.put(spans); });
        return !spans.empty();
    }

    // Without a descriptor, the pages stay mapped and unused.
    bool add(Range range) {
        if (range.empty() || !pages_.prepare()) return false;
        pages_.add_clean(range);
        return true;
    }

    Heap& heap_;
    Node& node_;
    PageHeap& pages_;
    HugePages& huge_pages_;
    const Locked locked_;
    Place place_;
    Request request_;
    Density::Kind kind_;
    Density::Guess guess_;
    const bool leads_ = heap_.lead_.is_wanted(heap_.machine_.now);
    bool is_sparing_ = false;
    Taken taken_;
};

Heap::Taken Heap::allocate(const Request& request) {
    const Place place = machine_.place();
    if (request.pages <= SpanCache::longest && !request.untouched) {
        SpanCache& cache = caches_.own(place);
        if (Span* span = cache.node() == place.node ? cache.take(request.pages, request.alignment)
                                                    : nullptr) {
            span->state = State::large;
            span->offset = 0;
            return {.span = span, .dirty = span->range(), .clean = {}, .fresh = {}};
        }
        caches_.note_miss(place, request.pages);
        if (caches_.wants_more()) due_.change_to({});
    }
    Node* node = node_for(place.node);
    const Taken taken = node != nullptr ? Search(*this, *node, place, request).take() : Taken{};
    return taken.span != nullptr || request.untouched ? taken : take_from_any_node(request);
}

// A distant page is better than none.
Heap::Taken Heap::take_from_any_node(const Request& request) {
    put(caches_.take_all());
    Taken taken;
    for (Node* node = newest_node_; node != nullptr && taken.span == nullptr; node = node->next)
        taken = Search(*this, *node, {}, request).take_anything();
    return taken;
}

bool Heap::extend(Span* span, Pages least, Pages most) {
    PINMALLOC_ASSERT(span->state == State::large && span->pages() < least && least <= most);
    const Request request{.pages = least, .use = Use::growing};
    return Search(*this, node_of(span), machine_.place(), request).extend(span, least, most);
}

bool Heap::retains(Pages pages) {
    Node* node = node_for(machine_.place().node);
    if (node == nullptr) return false;
    const Locked locked(node->mutex);
    return node->pages.pool(State::retained).best_fit(pages) != nullptr;
}

}  // namespace pinmalloc::heap
