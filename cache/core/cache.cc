#include "cache/core/cache.h"

#include <sys/mman.h>

#include <bit>
#include <memory>

#include "base/pool.h"
#include "cache/core/drop.h"
#include "cache/core/errors.h"
#include "cache/core/ledger.h"
#include "cache/core/limits.h"
#include "cache/core/process.h"

namespace pinmalloc::cache {
namespace {

using Hint = std::atomic<Entry*>;

// Registrations are spread over more address space than they cover.
std::size_t hint_count(Bytes max_bytes) {
    constexpr std::size_t spread = 16;
    const std::size_t pages = max_bytes / page_size();
    return std::bit_ceil(std::clamp<std::size_t>(pages * spread, 1 << 12, 1 << 20));
}

// The hints follow the cache, in one mapping.
Bytes mapping_size(std::size_t hints) { return sizeof(Cache) + hints * sizeof(Hint); }

std::size_t or_unlimited(std::size_t limit) { return limit != 0 ? limit : SIZE_MAX; }

// 0 if no lease is left. Sets the reason otherwise.
int explain_leases(const Cache& cache) {
    std::size_t count = 0;
    Range example;
    for (const Lane& lane : lanes.in_use()) {
        lane.counted.find_overlapping(everywhere, [&](const Lease& lease) {
            if (lease.entry->cache == &cache && count++ == 0) example = lease.by_address.key;
            return false;
        });
    }
    if (count == 0) return 0;
    return explain(EBUSY, "%zu registrations have not been put back; one is for %zu bytes at %p",
                   count, example.size(), example.pointer());
}

int take_off_the_books(Cache& cache) {
    const SlowPath slow_path;
    flush(&cache);
    Ledger ledger(cache);
    if (cache.contents.load.count == 0) {
        books.caches.remove(&cache);
        return 0;
    }
    ledger.stop_lanes();
    if (const int error = explain_leases(cache)) return error;
    return explain(EBUSY, "%s has not let go of %zu registrations", cache.device.name,
                   cache.contents.load.count);
}

}  // namespace

Cache* create(const Device& device, const pinmalloc_cache_limits* limits) {
    const NoCancellation no_cancellation;
    const pinmalloc_cache_limits asked = limits != nullptr ? *limits : pinmalloc_cache_limits{};
    const Sight sight = join_process();
    const Load budget = shared_budget();
    const std::size_t hints = hint_count(asked.max_bytes != 0 ? asked.max_bytes : budget.bytes);
    void* memory = restock() ? map_sparse(mapping_size(hints)) : nullptr;
    if (memory == nullptr) return no_cache(explain_no_memory());

    Cache* cache = std::construct_at(static_cast<Cache*>(memory));
    cache->hints = {reinterpret_cast<Hint*>(cache + 1), hints};
    cache->page_shift = std::countr_zero(page_size());
    cache->device = device;
    cache->device.backend.max_length = or_unlimited(device.backend.max_length);
    cache->limit = {or_unlimited(asked.max_bytes),
                    std::min(or_unlimited(asked.max_count), device.max_count)};
    cache->shares_budget = asked.max_bytes == 0;
    cache->sees_releases = sight.sees_releases;
    cache->drops_in_reports =
        sight.reports_are_unlocked || (device.backend.flags & PINMALLOC_BACKEND_SIGNAL_SAFE) != 0;

    Ledger ledger;
    books.budget = budget;
    ledger.add(*cache);
    return cache;
}

int destroy(Cache& cache) {
    if (const int error = take_off_the_books(cache)) return to_status(error);
    const Device& device = cache.device;
    if (device.close != nullptr && cache.created_in == generation) {
        device.close(device.backend.context);
    }
    munmap(&cache, mapping_size(cache.hints.size()));
    return 0;
}

}  // namespace pinmalloc::cache
