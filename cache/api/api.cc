// <pinmalloc/cache.h>, with the fast halves of an acquire and a put.
#include <pinmalloc/cache.h>

#include "base/attributes.h"
#include "cache/core/cache.h"
#include "cache/core/drop.h"
#include "cache/core/errors.h"
#include "cache/core/ledger.h"
#include "cache/core/miss.h"

using namespace pinmalloc;
using namespace pinmalloc::cache;

namespace {

[[gnu::cold, gnu::noinline]] int refuse_acquire(const Cache* cache, const void* address,
                                                Bytes length, pinmalloc_registration* result) {
    if (result != nullptr) *result = {};
    if (cache == nullptr || result == nullptr) {
        return to_status(explain(EINVAL, "the %s is NULL", cache ? "registration" : "cache"));
    }
    return to_status(explain(EINVAL, "cannot register %zu bytes at %p: %s", length, address,
                             length == 0 ? "the length is zero" : "the range wraps around"));
}

[[gnu::cold, gnu::noinline]] int refuse_put(const pinmalloc_registration* registration) {
    if (registration == nullptr || registration->private_lease == nullptr) {
        return to_status(explain(EINVAL, "this registration was never acquired"));
    }
    return to_status(explain(EINVAL, "the registration of %zu bytes at %p was put back twice",
                             registration->length, registration->address));
}

// For an entry that must now be dropped, or rejoin the queue for eviction.
bool take_back_slowly(Lease& lease, std::size_t serial) {
    const SlowPath slow_path;
    Selection own;
    {
        Ledger ledger;
        ledger.stop_lanes();
        if (lease.serial != serial) return false;
        own = {lease.entry->cache, lease.entry->range()};
        ledger.take_back(lease);
    }
    drop_doomed_and_wait(own);
    drop_doomed({});
    return true;
}

[[gnu::noinline]] int put_slowly(Lease& lease, const pinmalloc_registration* registration) {
    return take_back_slowly(lease, registration->private_serial) ? 0 : refuse_put(registration);
}

}  // namespace

PINMALLOC_EXPORT int pinmalloc_cache_acquire(pinmalloc_cache* cache, const void* address,
                                             size_t length, unsigned access,
                                             pinmalloc_registration* registration) {
    if (cache == nullptr || registration == nullptr) [[unlikely]] {
        return refuse_acquire(cache, address, length, registration);
    }
    const Bytes page = Bytes{1} << cache->page_shift;
    const Range bytes{address_of(address), address_of(address) + length};
    const Request request{
        bytes, {align_down(bytes.begin, page), align_up(bytes.end, page)}, access};
    if (bytes.empty() || request.pages.empty()) [[unlikely]] {
        return refuse_acquire(cache, address, length, registration);
    }
    if (Lane* lane = this_thread.lane) [[likely]] {
        const InLane in_lane(*lane);
        Entry* entry = cache->find(request);
        if (entry != nullptr && !lane->spare.empty() && !books.need_attention()) [[likely]] {
            describe(lane->lend(*entry, bytes), *registration);
            ++cache->contents.hits[lane->index()].value;
            add_to_tally(&Tally::cache_hits);
            return 0;
        }
    }
    return acquire_slowly(*cache, request, *registration);
}

PINMALLOC_EXPORT int pinmalloc_cache_put(const pinmalloc_registration* registration) {
    if (registration == nullptr || registration->private_lease == nullptr) [[unlikely]] {
        return refuse_put(registration);
    }
    Lease& lease = *static_cast<Lease*>(registration->private_lease);
    if (lease.born_in != generation) [[unlikely]] {
        return 0;  // It is the parent's.
    }
    {
        Lane& lane = *lease.lane;
        const InLane in_lane(lane);
        if (lease.serial == registration->private_serial &&
            (!lease.counted || lease.entry->queued) && !books.need_attention()) [[likely]] {
            lane.note_use(*lease.entry);
            lane.take_back(lease);
            return 0;
        }
    }
    return put_slowly(lease, registration);
}

PINMALLOC_EXPORT pinmalloc_cache* pinmalloc_cache_create(const pinmalloc_backend* backend,
                                                         const pinmalloc_cache_limits* limits) {
    if (backend == nullptr || backend->register_range == nullptr ||
        backend->deregister_range == nullptr) {
        return no_cache(explain(EINVAL, "the back end, or one of its two functions, is NULL"));
    }
    if ((backend->flags & ~unsigned{PINMALLOC_BACKEND_SIGNAL_SAFE}) != 0) {
        return no_cache(explain(EINVAL, "the back end has unknown flags: %#x", backend->flags));
    }
    return create({.backend = *backend}, limits);
}

PINMALLOC_EXPORT int pinmalloc_cache_destroy(pinmalloc_cache* cache) {
    return cache != nullptr ? destroy(*cache) : 0;
}

PINMALLOC_EXPORT void pinmalloc_cache_flush(pinmalloc_cache* cache) { flush(cache); }

PINMALLOC_EXPORT size_t pinmalloc_cache_counter(pinmalloc_cache* cache,
                                                pinmalloc_cache_counter_id id) {
    if (cache == nullptr) return 0;
    Ledger ledger(*cache);
    const Contents& contents = cache->contents;
    switch (id) {
        case PINMALLOC_CACHE_CACHING: return cache->sees_releases ? 1 : 0;
        case PINMALLOC_CACHE_REGISTRATIONS: return contents.load.count;
        case PINMALLOC_CACHE_PINNED_BYTES: return contents.load.bytes;
        case PINMALLOC_CACHE_HITS: ledger.stop_lanes(); return contents.total_hits();
        case PINMALLOC_CACHE_MISSES: return contents.misses;
        case PINMALLOC_CACHE_EVICTIONS: return contents.evictions;
        case PINMALLOC_CACHE_INVALIDATIONS: return contents.invalidations;
    }
    return 0;
}
