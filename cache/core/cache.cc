#include "cache/core/cache.h"

#include <bit>
#include <span>

#include "base/lockable.h"
#include "cache/core/drop.h"
#include "cache/core/errors.h"
#include "cache/core/monitor.h"
#include "cache/core/process.h"

namespace pinmalloc::cache {
namespace {

constinit std::span<Published<Entry*>> hints;

std::size_t or_unlimited(std::size_t limit) { return limit != 0 ? limit : SIZE_MAX; }

// Queues and rings are pinned too, and nothing is evicted for them.
Load shared_budget() {
    const Bytes lockable = lockable_bytes();
    return {std::min(lockable - lockable / 4, libpinmalloc.settings().cache_max_bytes),
            libpinmalloc.settings().cache_max_count};
}

// Registrations are spread over more address space than they cover.
bool make_hints(Bytes budget) {
    constexpr std::size_t spread = 16;
    const std::size_t count =
        std::bit_ceil(std::clamp<std::size_t>(budget / page_size() * spread, 1 << 15, 1 << 20));
    void* table = map_sparse(count * sizeof hints[0]);
    if (table != nullptr) hints = {static_cast<Published<Entry*>*>(table), count};
    return table != nullptr;
}

Cache* add(const Device& device, pinmalloc_cache_limits limits) {
    const Load budget = shared_budget();
    const RegistryLock lock;
    Cache* cache =
        !hints.empty() || make_hints(budget.bytes) ? registry.spare_caches.take() : nullptr;
    if (cache == nullptr) return nullptr;
    if (cache->number == 0) cache->number = ++highest_cache_number;
    cache->hints = hints.data();
    cache->hint_mask = hints.size() - 1;
    cache->page_mask = page_size() - 1;
    cache->salt = std::size_t{cache->number} * 61;
    cache->device = device;
    cache->device.backend.max_length = or_unlimited(device.backend.max_length);
    cache->limit = {or_unlimited(limits.max_bytes),
                    std::min(or_unlimited(limits.max_count), device.max_count)};
    cache->shares_budget = limits.max_bytes == 0;
    cache->refuses_overlaps = device.backend.flags & PINMALLOC_BACKEND_NO_OVERLAPS;
    cache->patience = std::chrono::milliseconds(200);
    cache->created_in = generation;
    Registry::begin_empty(*cache);
    Registry::budget = budget;
    return cache;
}

// 0 if the cache holds nothing. Sets the reason otherwise.
int explain_what_is_left(Cache& cache) {
    const RegistryLock lock(cache);
    const std::size_t count = cache.contents.load.count;
    if (count == 0) return 0;
    const Range held = find_held_bytes(all_addresses, &cache);
    if (held.empty()) {
        return explain(EBUSY, "%s has not let go of %zu registrations", cache.device.name, count);
    }
    return explain(EBUSY, "%zu registrations have not been put back; one is for %zu bytes at %p",
                   count, held.size(), held.pointer());
}

}  // namespace

Cache* create(const Device& device, const pinmalloc_cache_limits* limits) {
    const NoCancellation no_cancellation;
    join_process();
    monitor::start();
    Cache* cache = add(device, limits != nullptr ? *limits : pinmalloc_cache_limits{});
    return cache != nullptr ? cache : no_cache(explain_no_memory());
}

int destroy(Cache& cache) {
    if (const std::size_t pools = (RegistryLock(cache), cache.contents.pools))
        return to_status(explain(EBUSY, "%zu of the cache's pools have not been destroyed", pools));
    flush(&cache, Wait::fully);
    if (const int error = explain_what_is_left(cache)) return to_status(error);
    const Device& device = cache.device;
    if (device.close != nullptr && cache.created_in == generation) {
        device.close(device.backend.context);
    }
    const RegistryLock lock;
    registry.spare_caches.give_back(&cache);
    return 0;
}

}  // namespace pinmalloc::cache
