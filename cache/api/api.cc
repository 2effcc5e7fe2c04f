// <pinmalloc/cache.h>, with the fast halves of an acquire and a put.
#include <pinmalloc/cache.h>

#include "base/attributes.h"
#include "cache/core/drop.h"
#include "cache/core/errors.h"
#include "cache/core/hit.h"
#include "cache/core/miss.h"
#include "cache/core/process.h"

using namespace pinmalloc;
using namespace pinmalloc::cache;

namespace {

[[gnu::noinline]] int acquire_generally(Cache* cache, const void* address, Bytes length,
                                        unsigned access, pinmalloc_registration* result) {
    if (result != nullptr) *result = {};
    if (cache == nullptr || result == nullptr) {
        return to_status(explain(EINVAL, "the %s is NULL", cache ? "registration" : "cache"));
    }
    const Request request =
        cache->request_for({address_of(address), address_of(address) + length}, access);
    if (request.bytes.empty() || request.bytes.end > ~cache->page_mask) {
        return to_status(explain(EINVAL, "cannot register %zu bytes at %p: %s", length, address,
                                 length == 0 ? "the length is zero" : "the range wraps around"));
    }
    if (search_and_hit(*cache, request, *result)) return 0;
    return acquire_slowly(*cache, request.bytes, access, *result);
}

[[gnu::noinline]] int back_out(Cache* cache, const void* address, Bytes length, unsigned access,
                               pinmalloc_registration* result, Entry& entry) {
    end_hold(entry, &this_thread.slot->count_for(entry));
    return acquire_generally(cache, address, length, access, result);
}

[[gnu::noinline]] int put_with_barrier(const pinmalloc_registration* registration) {
    if (registration == nullptr || registration->private_lease == nullptr) {
        return to_status(explain(EINVAL, "this registration was never acquired"));
    }
    if (put(*static_cast<Hold*>(registration->private_lease), registration->private_serial))
        return 0;
    return to_status(explain(EINVAL, "the registration of %zu bytes at %p was put back twice",
                             registration->length, registration->address));
}

}  // namespace

PINMALLOC_EXPORT int pinmalloc_cache_acquire(pinmalloc_cache* cache, const void* address,
                                             size_t length, unsigned access,
                                             pinmalloc_registration* registration) {
    const auto generally = [&] {
        return acquire_generally(cache, address, length, access, registration);
    };
    ReaderSlot* slot = this_thread.slot;
    if (cache == nullptr || registration == nullptr || slot == nullptr || notices.pending != 0 ||
        slot->spare_holds.top() == nullptr || slot->fenced_hits >= most_fenced_hits ||
        cache->is_exact(access)) [[unlikely]] {
        return generally();
    }
    // A cached entry has whole pages, so the bytes need no rounding.
    const Range bytes{address_of(address), address_of(address) + length};
    const Request request{bytes, bytes, access & ~PINMALLOC_ACCESS_VOUCHED, false};
    Entry* entry = cache->hint_for(request);
    if (entry == nullptr || bytes.empty()) [[unlikely]]
        return generally();
    const unsigned version = entry->version;
    if (entry->cache != cache || entry->is_inherited() || !entry->serves(request)) [[unlikely]]
        return generally();
    HoldCount* count = count_hold(*slot, *entry);
    if (count == nullptr) [[unlikely]]
        return generally();
    if (!confirm(*slot, *entry, version)) [[unlikely]]
        return back_out(cache, address, length, access, registration, *entry);
    grant(*slot, *cache, *entry, count, bytes, *registration);
    return 0;
}

PINMALLOC_EXPORT int pinmalloc_cache_put(const pinmalloc_registration* registration) {
    if (registration != nullptr && registration->private_lease != nullptr &&
        try_put(*static_cast<Hold*>(registration->private_lease), registration->private_serial))
        [[likely]] {
        return 0;
    }
    return put_with_barrier(registration);
}

PINMALLOC_EXPORT pinmalloc_cache* pinmalloc_cache_create(const pinmalloc_backend* backend,
                                                         const pinmalloc_cache_limits* limits) {
    if (backend == nullptr || backend->register_range == nullptr ||
        backend->deregister_range == nullptr) {
        return no_cache(explain(EINVAL, "the back end, or one of its two functions, is NULL"));
    }
    constexpr unsigned known_flags =
        PINMALLOC_BACKEND_SIGNAL_SAFE | PINMALLOC_BACKEND_DEFERRED | PINMALLOC_BACKEND_NO_OVERLAPS;
    if ((backend->flags & ~known_flags) != 0) {
        return no_cache(explain(EINVAL, "the back end has unknown flags: %#x", backend->flags));
    }
    return create({.backend = *backend}, limits);
}

PINMALLOC_EXPORT int pinmalloc_cache_destroy(pinmalloc_cache* cache) {
    return cache != nullptr ? destroy(*cache) : 0;
}

PINMALLOC_EXPORT void pinmalloc_cache_flush(pinmalloc_cache* cache) {
    shrink_pools.load()(cache);
    flush(cache);
}

PINMALLOC_EXPORT size_t pinmalloc_cache_counter(pinmalloc_cache* cache,
                                                pinmalloc_cache_counter_id id) {
    if (cache == nullptr) return 0;
    const bool caching = sees_releases();
    const RegistryLock lock(*cache);
    const Contents& contents = cache->contents;
    switch (id) {
        case PINMALLOC_CACHE_CACHING: return caching ? 1 : 0;
        case PINMALLOC_CACHE_REGISTRATIONS: return contents.load.count;
        case PINMALLOC_CACHE_PINNED_BYTES: return contents.load.bytes;
        case PINMALLOC_CACHE_HITS: return contents.hits + hits_in_slots(cache->number);
        case PINMALLOC_CACHE_MISSES: return contents.misses;
        case PINMALLOC_CACHE_EVICTIONS: return contents.evictions;
        case PINMALLOC_CACHE_INVALIDATIONS: return contents.invalidations;
    }
    return 0;
}
