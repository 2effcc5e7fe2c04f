#include "malloc/pages/shelves.h"

#include <sched.h>

#include <bit>
#include <memory>

#include "base/guards.h"

namespace pinmalloc::heap {

Span* Shelves::take(Pages pages) {
    Shelf& shelf = own_shelf();
    if (!shelf.try_enter()) return nullptr;
    const std::size_t extra = std::countr_zero(shelf.lengths >> (pages.count - 1));
    Span* span = extra <= pages.count / 4 ? shelf.pop(pages.count + extra) : nullptr;
    shelf.leave();
    return span;
}

SpanList Shelves::put(Span* span) {
    SpanList refused;
    Shelf& shelf = own_shelf();
    if ((opened_.load(std::memory_order_relaxed) & bit_of(shelf)) == 0) {
        opened_ |= bit_of(shelf);
        refused = take_all();  // The others may hold more than their new share.
    }
    if (!shelf.try_enter()) {
        refused.push_back(span);
        return refused;
    }
    const Pages pages = span->pages();
    shelf.by_length[pages.count - 1].push_front(span);
    shelf.lengths |= 1ULL << (pages.count - 1);
    shelf.total += pages;
    if (shelf.total > capacity()) shelf.empty_into(refused);
    if ((stocked_.load(std::memory_order_relaxed) & bit_of(shelf)) == 0) stocked_ |= bit_of(shelf);
    shelf.leave();
    return refused;
}

bool Shelves::are_needed_for(Pages request, const PageHeap& heap) {
    // A shelved block may have been cut from a big buffer, which is to come back at its address.
    if (request >= PageHeap::buffer_size) return true;
    // Now and then fresh pages serve instead, so that a busy loop gets room for all its sizes.
    return !heap.retains(request) && ++shortages_ % 64 != 0;
}

SpanList Shelves::take_all() {
    SpanList spans;
    for (std::uint64_t bits = stocked_; bits != 0; bits &= bits - 1) {
        Shelf& shelf = shelves_[std::countr_zero(bits)];
        if (!shelf.try_enter()) continue;
        shelf.empty_into(spans);
        stocked_ &= ~bit_of(shelf);
        shelf.leave();
    }
    return spans;
}

// A shelf that another thread was changing cannot be trusted, so the child does without its spans.
void Shelves::after_fork_in_child() {
    for (Shelf& shelf : shelves_) {
        if (shelf.in_use) std::construct_at(&shelf);
    }
}

Shelves::Shelf& Shelves::own_shelf() {
    const KeepErrno keep_errno;
    return shelves_[static_cast<unsigned>(sched_getcpu()) % shelves_.size()];
}

Pages Shelves::capacity() const {
    constexpr Pages for_each = Pages::in(8_MiB);
    constexpr Pages for_all = Pages::in(32_MiB);
    return std::min(for_each, for_all / std::popcount(opened_.load(std::memory_order_relaxed)));
}

Span* Shelves::Shelf::pop(std::size_t pages) {
    SpanList& spans = by_length[pages - 1];
    Span* span = spans.pop_front();
    if (spans.empty()) lengths &= ~(1ULL << (pages - 1));
    total -= Pages{pages};
    return span;
}

void Shelves::Shelf::empty_into(SpanList& spans) {
    while (lengths != 0) spans.push_back(pop(std::countr_zero(lengths) + 1));
}

}  // namespace pinmalloc::heap
