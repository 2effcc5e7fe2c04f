// How spans are handed out and taken back. release.cc has their way back to the kernel.
#include "malloc/pages/heap.h"

#include <utility>

#include "base/clock.h"
#include "base/settings.h"
#include "dispatch/gate.h"
#include "dispatch/subscribers.h"

namespace pinmalloc::heap {
namespace {

using State = Span::State;

// glibc gives a block of this size new pages every time, and programs count on that for placement.
constexpr Pages always_mapped_by_glibc = Pages::in(32_MiB);

}  // namespace

PageHeap::Taken Heap::allocate_large(Pages pages, Bytes alignment, Use use) {
    const Place place = place_();
    Span* span = pages <= CpuCaches::longest_span
                     ? caches_.take(place, pages, pages + pages / 4, alignment, use != Use::zeroed)
                     : nullptr;
    if (span == nullptr) return take(place, pages, alignment, use);
    span->state = State::large;
    span->offset = 0;
    return {.span = span, .dirty = span->range(), .clean = {}, .fresh = {}};
}

bool Heap::free_large(Address block) {
    Span* span = map_->span(block);
    if (span == nullptr || span->state != State::large || span->block().begin != block ||
        span->state.exchange(State::cached) != State::large) {
        return false;
    }
    CpuCaches::end_loan(span);
    const Place place = place_();
    if (span->pages() >= always_mapped_by_glibc &&
        (needs_untouched_pages(place, span->pages()) ||
         has_pages_off_node(span->range(), span->node))) {
        marks_.note_unwanted(span->range());
    }
    if (span->pages().bytes() >= HugePages::big_block) growth_.end_gap(span->end);
    give_back(place, span);
    return true;
}

Span* Heap::allocate_slab(Pages pages) {
    const Place place = place_();
    Span* slab = caches_.take(place, pages, pages, Pages::size);
    if (slab == nullptr) slab = take(place, pages, Pages::size, Use::plain).span;
    if (slab == nullptr) return nullptr;
    slab->state = State::slab;
    return slab;
}

void Heap::free_slab(Span* slab) {
    PINMALLOC_ASSERT(slab->state == State::slab && map_->tag(slab->begin) == 0);
    slab->state = State::cached;
    give_back(place_(), slab);
}

bool Heap::resize_large(Span* span, Pages least, Pages most) {
    PINMALLOC_ASSERT(span->state == State::large && least <= most);
    CpuCaches::end_loan(span);
    const Place place = place_();
    Node& node = node_of(span);
    const Locked locked(node.mutex);
    if (!node.pages.prepare()) return least <= span->pages();
    if (most < span->pages()) {
        if (span->pages().bytes() >= HugePages::big_block) growth_.end_gap(span->end);
        put(node, node.pages.split(span, span->begin + most.bytes()));
    }
    if (least > span->pages()) {
        const Address old_end = span->end;
        const Address wanted_end = span->begin + least.bytes();
        const auto lacks = [&] {
            return wanted_end - std::min(wanted_end, node.pages.free_until(span));
        };
        const Span* next = map_->span(node.pages.free_until(span));
        if (lacks() != 0 && next != nullptr && next->state == State::cached &&
            place.node == span->node)
            put(node, caches_.take_own(place));
        if (lacks() != 0 && is_better_moved(place, span, least)) return report_levels(node), false;
        if (lacks() != 0) {
            const Address at = node.pages.free_until(span);
            add_pages(node, growth_.grow_at(at, lacks(), least.bytes()));
        }
        if (lacks() != 0 || !node.pages.prepare()) return report_levels(node), false;
        const Address end =
            std::max(end_before_gap(node, span, least),
                     std::min(node.pages.free_until(span), span->begin + most.bytes()));
        const PageHeap::Taken taken = node.pages.extend(span, Pages::in(end - old_end));
        count_taken(node, taken, {old_end, end}, Use::growing);
    }
    report_levels(node);
    return true;
}

// One copy into retained pages is cheaper than faults for several times as much.
bool Heap::is_better_moved(Place place, const Span* span, Pages pages) {
    return pages >= PageHeap::buffer_size && place.node == span->node &&
           !needs_untouched_pages(place, pages * 2) &&
           node_of(span).pages.retains(pages * 4, Pages::size);
}

Span* Heap::free_front(Span* span, Address at) {
    CpuCaches::end_loan(span);
    Node& node = node_of(span);
    const Locked locked(node.mutex);
    if (!node.pages.prepare()) return nullptr;
    Span* rest = node.pages.split(span, at);
    put(node, span);
    report_levels(node);
    return rest;
}

// Threads on several nodes may each be about to touch a part of a big array. Only a program that
// registers memory, and has so far kept to one node, is better served by retained pages.
bool Heap::needs_untouched_pages(Place place, Pages pages) const {
    return place.first_touch && budget_.is_automatic() && pages >= always_mapped_by_glibc &&
           (node_count_ > 1 || !anyone_subscribed());
}

PageHeap::Taken Heap::take(Place place, Pages pages, Bytes alignment, Use use) {
    if (Node* node = node_for(place.node)) {
        const Locked locked(node->mutex);
        PageHeap& heap = node->pages;
        const bool untouched = needs_untouched_pages(place, pages);
        const auto try_take = [&] {
            return heap.prepare() ? heap.take(pages, alignment, untouched) : PageHeap::Taken{};
        };
        // A cached span may have been cut from a big buffer, which is to come back at its address.
        if (!heap.retains(pages, alignment)) {
            put(*node, caches_.take_for_shortage(place, pages, node->hand));
        } else if (pages > CpuCaches::longest_span) {
            put(*node, caches_.take_own(place));
        }
        PageHeap::Taken taken = try_take();
        if (taken.span == nullptr && heap.prepare()) {
            const Bytes size = pages.bytes() + align_down(alignment - 1, Pages::grain());
            const Bytes heap_size = (node->used + heap.retained() + heap.clean()).bytes();
            if (add_pages(*node, growth_.grow(size, heap_size, use == Use::growing)))
                taken = try_take();
        }
        if (Span* span = taken.span) {
            const Pages rest = Pages::in(end_before_gap(*node, span, pages) - span->end);
            if (rest && heap.prepare()) taken.add(heap.extend(span, rest));
            count_taken(*node, taken, span->range(), use);
        }
        report_levels(*node);
        if (taken.span != nullptr) return taken;
    }
    return take_from_any_node(pages, alignment);
}

// The kernel gives no more, and a distant page is better than none.
PageHeap::Taken Heap::take_from_any_node(Pages pages, Bytes alignment) {
    put(caches_.take_all());
    PageHeap::Taken taken;
    for_each_node([&](Node& node) {
        const Locked locked(node.mutex);
        if (taken.span != nullptr || !node.pages.prepare()) return;
        taken = node.pages.take(pages, alignment);
        if (taken.span != nullptr) count_taken(node, taken, taken.span->range(), Use::plain);
        report_levels(node);
    });
    return taken;
}

// A big block takes the few free pages between it and a gap, where another would block its way.
Address Heap::end_before_gap(Node& node, const Span* span, Pages pages) {
    if (pages.bytes() < HugePages::big_block) return span->end;
    const Address end = node.pages.free_until(span);
    const bool few = end - span->begin <= (pages + pages / 4).bytes() + huge_page_size;
    return few && end != span->end && growth_.has_gap_at(end) ? end : span->end;
}

bool Heap::add_pages(Node& node, Range range) {
    if (!range.empty()) node.pages.add_clean(range);
    return !range.empty();
}

void Heap::count_taken(Node& node, const PageHeap::Taken& taken, Range pages, Use use) {
    node.used += Pages::in(pages.size());
    node.fresh += taken.fresh;
    node.reused += Pages::in(pages.size()) - taken.fresh;
    PINMALLOC_ASSERT(node.mutex.held() &&
                     (node.used + node.pages.retained()).bytes() <= growth_.mapped());

    // The first span that enters an untouched frame decides the size of its pages.
    Range frames{align_up(taken.clean.begin, huge_page_size),
                 align_up(taken.clean.end, huge_page_size)};
    if (frames.empty()) return;
    if (frames.end > node.pages.with_clean_neighbours(taken.span).end) frames.end -= huge_page_size;
    if (frames.empty()) return;
    using Kind = HugePages::Kind;
    const Kind kind = taken.span->range().size() < HugePages::big_block ? Kind::shares_frames
                      : use == Use::zeroed                              ? Kind::big_zeroed
                                                                        : Kind::big;
    const Range huge = node.huge_pages.choose({pages, frames, kind, node.used.bytes()});
    growth_.advice.set({frames.begin, huge.empty() ? frames.end : huge.begin}, false);
    if (huge.empty()) return;
    growth_.advice.set(huge, true);
    growth_.advice.set({huge.end, frames.end}, false);
}

void Heap::give_back(Place place, Span* span) {
    SpanList spans;
    if (span->pages() <= CpuCaches::longest_span && span->node == place.node &&
        marks_.remove(span->range())) {
        spans = caches_.put(place, span);
    } else {
        spans.push_back(span);
    }
    if (!spans.empty()) put(spans);
}

void Heap::put(SpanList spans) {
    while (!spans.empty()) {
        Node& node = node_of(spans.front());
        const Locked locked(node.mutex);
        while (!spans.empty() && &node_of(spans.front()) == &node) put(node, spans.pop_front());
        report_levels(node);
    }
}

void Heap::put(Node& node, SpanList spans) {
    while (Span* span = spans.pop_front()) put(node, span);
}

void Heap::put(Node& node, Span* span) {
    PINMALLOC_ASSERT(node.mutex.held() && &node == &node_of(span) && span->pages() <= node.used);
    PINMALLOC_ASSERT(span->state == State::large || span->state == State::cached);
    node.used -= span->pages();
    if (marks_.remove(span->range())) {
        node.pages.put(span, State::retained);
    } else {
        span->state = State::marked;
        node.marked.push_back(span);
        node.marked_pages += span->pages();
    }
}

// Small changes wait until they add up, since all nodes share the budget's lock.
void Heap::report_levels(Node& node, bool exactly) {
    const Budget::Levels now = node.levels();
    const Budget::Levels& told = node.reported;
    const auto apart = [](Pages a, Pages b) { return (a - b) + (b - a); };
    const Pages drift = apart(now.used, told.used) + apart(now.retained, told.retained);
    const Pages tolerance = std::min(now.used / 64, Pages::in(512_KiB));
    if (exactly || drift > tolerance || now.marked != told.marked ||
        settings().retain_limit != unlimited) {
        budget_.note_change(std::exchange(node.reported, now), now);
    }
}

Heap::Node* Heap::node_for(unsigned index) {
    if (Node* node = nodes_[index].load(std::memory_order_acquire)) return node;
    const Locked locked(upkeep_mutex_);
    if (nodes_[index] != nullptr) return nodes_[index];
    struct Storage {
        alignas(Node) std::array<std::byte, sizeof(Node)> bytes;
    };
    Node* node = &first_node_;
    if (node_count_ != 0) {
        Storage* storage = arena_.make<Storage>();
        if (storage == nullptr) return nullptr;
        node = new (storage) Node(*map_);
    }
    node->pages.set_node(index);
    node_count_ = node_count_ + 1;
    nodes_[index].store(node, std::memory_order_release);
    return node;
}

void Heap::tick() {
    const Budget::Time now = coarse_now();
    if (!budget_.review_is_due(now) || !upkeep_mutex_.try_lock()) return;
    review(now);
    upkeep_mutex_.unlock();
}

void Heap::review(Budget::Time now) {
    if (now >= next_shrink_) {
        next_shrink_ = now + std::chrono::seconds(1);
        put(caches_.shrink(false));
    }
    budget_.review(now, budget_.needs_headroom() ? std::optional(limits_.read()) : std::nullopt);
    if (budget_.has_granted_too_much()) put(caches_.shrink(true));
}

Heap::Usage Heap::usage() {
    const NoCheckpoint no_checkpoint;
    const CpuCaches::Totals cached = caches_.totals();
    Pages used;
    Usage usage{};
    for_each_node([&](Node& node) {
        const Locked locked(node.mutex);
        report_levels(node, true);
        used += node.used;
        usage.retained += node.pages.retained().bytes();
        usage.retained_spans += node.pages.retained_spans();
        usage.released += node.released;
        usage.reused += node.reused.bytes();
    });
    usage.mapped = growth_.mapped();
    usage.used = (used - cached.held).bytes();
    usage.peak_used = peak_used();
    usage.retained += cached.held.bytes();
    usage.retained_spans += cached.spans;
    usage.reused += cached.reused.bytes();
    return usage;
}

void Heap::before_fork() {
    upkeep_mutex_.lock();
    for_each_node([](Node& node) { node.mutex.lock(); });
    growth_.mutex.lock();
    budget_.mutex.lock();
}

void Heap::after_fork_in_parent() {
    budget_.mutex.unlock();
    growth_.mutex.unlock();
    for_each_node([](Node& node) { node.mutex.unlock(); });
    upkeep_mutex_.unlock();
}

// Spans that other threads were releasing stay out of reach, since nobody knows how far they got.
void Heap::after_fork_in_child() {
    for (Mutex* mutex : {&budget_.mutex, &growth_.mutex, &upkeep_mutex_}) mutex->reset();
    for_each_node([](Node& node) { node.mutex.reset(); });
    caches_.after_fork_in_child();
    marks_.mend_after_fork();
}

void Heap::after_restart() {
    forget_topology();
    HugePages::forget_system();
    limits_.forget_mount();
    budget_.review_soon();
    Range run;
    map_->for_each_mapped_page({0, UINTPTR_MAX}, [&](Address page) {
        if (page != run.end) growth_.advice.repeat(std::exchange(run, {page, page}));
        run.end += Pages::size;
    });
    growth_.advice.repeat(run);
}

}  // namespace pinmalloc::heap
