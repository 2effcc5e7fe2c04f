#include "malloc/pages/cpu_caches.h"

namespace pinmalloc::heap {
namespace {

// A loop over random sizes needs spans of several lengths at hand. So much may stay in its cache
// while fresh pages are taken.
constexpr Pages working_set = Pages::in(4_MiB);

}  // namespace

template <typename Change>
void CpuCaches::visit(SpanCache& cache, Change change) {
    if (!cache.enter()) return;
    change();
    PINMALLOC_ASSERT(Pages(cache.held_) <= cache.capacity_);
    cache.busy_.store(false, std::memory_order_release);
}

void CpuCaches::evict(SpanCache& cache, SpanList& evicted) {
    for (std::size_t word = 0; word < cache.filled_.size(); ++word) {
        for (std::uint64_t& bits = cache.filled_[word]; bits != 0; bits &= bits - 1) {
            for (Span*& top = cache.stacks_[word * 64 + std::countr_zero(bits)]; top != nullptr;) {
                PINMALLOC_ASSERT(top->state == Span::State::cached && top->node == cache.node_);
                evicted.push_front(std::exchange(top, top->links.next));
            }
        }
    }
    cache.held_ = Pages{};
}

void CpuCaches::note_miss(Place place, Pages pages) {
    SpanCache& cache = own(place);
    visit(cache, [&] {
        const Pages more = std::min(pages + pages / 4, most_capacity - cache.capacity_);
        if (!cache.overflowed_ || !more) return;
        if (granted() + more > limit_) return was_refused_.change_to(!is_limited_);
        granted_ += more.count;
        cache.capacity_ += more;
        cache.overflowed_ -= pages;
    });
}

bool CpuCaches::make_room(Place place, Pages pages) {
    SpanCache& cache = own(place);
    bool made = false;
    visit(cache, [&] {
        made =
            !is_limited_ && pages <= SpanCache::longest && cache.capacity_ + pages <= most_capacity;
        if (!made) return;
        granted_ += pages.count;
        cache.capacity_ += pages;
        if (!Pages(cache.held_)) cache.node_ = place.node;
    });
    return made;
}

SpanList CpuCaches::overflow(Place place, Span* span) {
    SpanList evicted;
    SpanCache& cache = own(place);
    if (span->pages() <= SpanCache::longest && span->node == place.node) {
        visit(cache, [&] {
            cache.overflowed_ =
                std::min(cache.overflowed_ + cache.held_ + span->pages(), most_capacity);
            evict(cache, evicted);
            cache.node_ = place.node;
        });
    }
    evicted.push_back(span);
    return evicted;
}

// A cache is idle if it has not been used since the hand last passed. The search may take a small
// part of the time that faults would.
SpanList CpuCaches::take_for_shortage(Place place, Pages request) {
    SpanList evicted;
    SpanCache& own_cache = own(place);
    if (own_cache.held_ + request > working_set)
        visit(own_cache, [&] { evict(own_cache, evicted); });
    SpanCache* const start = hand_ != nullptr ? hand_ : &first_;
    SpanCache* hand = start;
    for (std::size_t steps = 4 + request.count / 4; steps > 0; --steps) {
        hand = after(hand) != nullptr ? after(hand) : &first_;
        if (hand != &own_cache && hand->node_ == place.node && Pages(hand->held_) &&
            (!hand->was_used_.exchange(false) || request > SpanCache::longest)) {
            visit(*hand, [&] { evict(*hand, evicted); });
        }
        if (hand == start) break;
    }
    hand_ = hand;
    return evicted;
}

SpanList CpuCaches::take_all(std::size_t divisor, bool only_idle) {
    SpanList evicted;
    for (SpanCache* cache = &first_; cache != nullptr; cache = after(cache)) {
        if (only_idle && cache->was_used_.exchange(false)) continue;
        visit(*cache, [&] {
            evict(*cache, evicted);
            granted_ -= (cache->capacity_ - cache->capacity_ / divisor).count;
            cache->capacity_ = cache->capacity_ / divisor;
        });
    }
    return evicted;
}

Pages CpuCaches::wanted() const {
    if (!granted() && !was_refused_) return {};
    return granted() * 2 + SpanCache::longest * 5 / 4;
}

void CpuCaches::set_limit(Pages limit) {
    limit_ = limit;
    is_limited_ = limit < wanted();
    was_refused_ = false;
}

CpuCaches::Totals CpuCaches::totals() {
    Totals totals;
    for (SpanCache* cache = &first_; cache != nullptr; cache = after(cache)) {
        totals.held += cache->held_;
        visit(*cache, [&] {
            for (const Span* span : cache->stacks_) {
                for (; span != nullptr; span = span->links.next) ++totals.spans;
            }
        });
    }
    return totals;
}

// A cache that another thread was changing stays busy for good, and its processor gets a new one.
void CpuCaches::after_fork_in_child() {
    for (SpanCache* cache = &first_; cache != nullptr; cache = after(cache)) {
        if (cache->busy_) by_processor_[cache->processor_] = nullptr;
    }
}

SpanCache& CpuCaches::own(Place place) {
    SpanCache* cache = by_processor_[place.processor].load(std::memory_order_acquire);
    if (cache != nullptr) [[likely]]
        return *cache;
    cache = first_is_taken_.exchange(true) ? arena_.make<SpanCache>() : &first_;
    if (cache == nullptr) return first_;
    cache->processor_ = place.processor;
    if (cache != &first_) {
        for (cache->next_ = added_; !added_.compare_exchange_weak(cache->next_, cache);) {
        }
    }
    // If two threads race, one's cache is left idle, and so is soon emptied.
    by_processor_[place.processor].store(cache, std::memory_order_release);
    return *cache;
}

SpanCache* CpuCaches::after(const SpanCache* cache) const {
    return cache == &first_ ? added_.load(std::memory_order_acquire) : cache->next_;
}

}  // namespace pinmalloc::heap
