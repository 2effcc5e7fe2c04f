#include "malloc/pages/cpu_caches.h"

#include <utility>

#include "base/clock.h"

namespace pinmalloc::heap {

// Has a cache to itself, if it is true.
class CpuCaches::Visit : Immovable {
  public:
    explicit Visit(Cache& cache) : cache_(cache) {
        held_locks.add(LockRank::span_cache);
        entered_ = !cache.busy.exchange(true, std::memory_order_acquire);
    }
    ~Visit() {
        if (entered_) {
            cache_.held = cache_.spans.total();
            cache_.count = cache_.spans.count();
            cache_.low_water = std::min(cache_.low_water, cache_.spans.total());
            PINMALLOC_ASSERT(cache_.spans.total() <= cache_.capacity);
            cache_.busy.store(false, std::memory_order_release);
        }
        held_locks.remove(LockRank::span_cache);
    }

    explicit operator bool() const { return entered_; }

  private:
    Cache& cache_;
    bool entered_;
};

void CpuCaches::Cache::evict(Pages kept, SpanList& evicted) {
    while (spans.total() > kept) {
        Span* span = spans.longest();
        spans.remove(span);
        evicted.push_back(span);
    }
}

// A cache goes if it has not been used since the hand last passed. Busy processors would then take
// each other's spans for ever, so one that has missed its own must also have been idle for a while.
bool CpuCaches::Cache::gives_way(Pages request, Budget::Time now) {
    constexpr std::chrono::milliseconds patience{20};
    if (std::exchange(used_lately, false)) {
        unused_since = now;
        return false;
    }
    if (wanted == Wanted::missed) return request > longest_span || now - unused_since >= patience;
    wanted = Wanted::taken;
    return true;
}

// A cache cannot split a span, and one of every length would take many times the working set. So a
// longer span serves, and the excess counts as the cache's until the block is freed.
bool CpuCaches::Cache::try_lend(Span* span, Pages request) {
    const Pages excess = span->pages() - request;
    if (span->pages() > request * 4 || Pages{lent} + excess > capacity / 2) return false;
    span->excess = excess;
    span->lender = &lent;
    lent += excess.count;
    return true;
}

Span* CpuCaches::take(Place place, Pages least, Pages most, Bytes alignment, bool may_lend) {
    Cache& cache = own(place);
    const Visit visit(cache);
    if (!visit || cache.node != place.node) return nullptr;
    cache.used_lately = true;
    Span* span = cache.spans.best_fit(least, alignment);
    if (span != nullptr && align_down(span->begin, alignment) == span->begin &&
        (span->pages() <= most || (may_lend && cache.try_lend(span, least)))) {
        PINMALLOC_ASSERT(span->state == Span::State::cached && span->node == place.node);
        cache.spans.remove(span);
        cache.reused = cache.reused + span->pages();
        return span;
    }
    if (cache.wanted == Cache::Wanted::taken) cache.wanted = Cache::Wanted::missed;
    if (cache.overflowed && cache.capacity < most_capacity) {
        cache.overflowed -= least;
        cache.capacity += budget_->grant(std::min(most, most_capacity - cache.capacity));
    }
    return nullptr;
}

SpanList CpuCaches::put(Place place, Span* span) {
    PINMALLOC_ASSERT(span->state == Span::State::cached && span->node == place.node);
    SpanList evicted;
    Cache& cache = own(place);
    const Visit visit(cache);
    if (visit && cache.node != place.node) {
        cache.evict({}, evicted);
        cache.node = place.node;
    }
    if (visit && cache.spans.total() + Pages{cache.lent} + span->pages() <= cache.capacity) {
        cache.used_lately = true;
        cache.spans.insert(span);
        return evicted;
    }
    // All of it goes, which also gets rid of the sizes that are no longer asked for.
    evicted.push_back(span);
    if (!visit) return evicted;
    cache.overflowed += cache.spans.total() + span->pages();
    cache.evict({}, evicted);
    return evicted;
}

SpanList CpuCaches::take_own(Place place) {
    SpanList evicted;
    Cache& cache = own(place);
    if (const Visit visit(cache); visit && cache.node == place.node) cache.evict({}, evicted);
    return evicted;
}

SpanList CpuCaches::take_for_shortage(Place place, Pages request, Cache*& hand) {
    SpanList evicted;
    Cache& own_cache = own(place);
    if (const Visit visit(own_cache); visit && own_cache.node == place.node) {
        // Now and then fresh pages serve instead, so that a busy loop gets room for all its sizes.
        if (request <= longest_span && ++own_cache.shortages % 32 == 0) return {};
        own_cache.evict({}, evicted);
    }
    // The search may take a small part of the time that faults would.
    const std::size_t steps =
        std::min<std::size_t>(4 + request.count / 4, 2 * processors_in_use() + 2);
    for (std::size_t step = 0; step < steps; ++step) {
        hand = hand != nullptr && after(hand) != nullptr ? after(hand) : &first_;
        if (hand->node != place.node || !Pages(hand->held)) continue;
        const Visit visit(*hand);
        if (visit && hand->node == place.node && hand->gives_way(request, coarse_now()))
            hand->evict({}, evicted);
    }
    return evicted;
}

SpanList CpuCaches::shrink(bool to_nothing) {
    SpanList evicted;
    for (Cache* cache = &first_; cache != nullptr; cache = after(cache)) {
        const Visit visit(*cache);
        if (!visit) continue;
        const bool idle = to_nothing || !std::exchange(cache->used_lately, false);
        const Pages unneeded = idle ? cache->capacity : cache->low_water;
        cache->evict(cache->spans.total() - unneeded, evicted);
        const Pages returned = std::min(unneeded, cache->capacity - Pages{cache->lent});
        cache->capacity -= returned;
        if (idle) cache->wanted = Cache::Wanted::unknown;
        cache->low_water = cache->spans.total();
        if (returned) budget_->take_back(returned);
    }
    return evicted;
}

SpanList CpuCaches::take_all() {
    SpanList evicted;
    for (Cache* cache = &first_; cache != nullptr; cache = after(cache)) {
        if (const Visit visit(*cache); visit) cache->evict({}, evicted);
    }
    return evicted;
}

CpuCaches::Totals CpuCaches::totals() const {
    Totals totals;
    for (const Cache* cache = &first_; cache != nullptr; cache = after(cache)) {
        totals.held += cache->held;
        totals.spans += cache->count;
        totals.reused += cache->reused;
    }
    return totals;
}

// A cache that another thread was changing cannot be trusted, so the child does without its spans.
void CpuCaches::after_fork_in_child() {
    for (Cache* cache = &first_; cache != nullptr; cache = after(cache)) {
        if (!cache->busy) continue;
        cache->spans = {};
        cache->capacity = cache->low_water = {};
        cache->busy = false;
    }
}

CpuCaches::Cache& CpuCaches::own(Place place) {
    Cache* cache = by_processor_[place.processor].load(std::memory_order_acquire);
    return cache != nullptr ? *cache : add_cache(place.processor);
}

CpuCaches::Cache& CpuCaches::add_cache(unsigned processor) {
    Cache* cache = first_is_taken_.exchange(true) ? arena_.make<Cache>() : &first_;
    if (cache == nullptr) return first_;
    if (cache != &first_) {
        for (cache->next = added_; !added_.compare_exchange_weak(cache->next, cache);) {
        }
    }
    // If two threads race, one's cache is left idle, and so is soon emptied.
    by_processor_[processor].store(cache, std::memory_order_release);
    return *cache;
}

CpuCaches::Cache* CpuCaches::after(const Cache* cache) const {
    return cache == &first_ ? added_.load(std::memory_order_acquire) : cache->next;
}

}  // namespace pinmalloc::heap
