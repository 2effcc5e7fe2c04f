// <pinmalloc/pool.h>
#include "cache/pool/pool.h"

#include "base/attributes.h"
#include "base/message.h"
#include "cache/core/errors.h"

using namespace pinmalloc;
using namespace pinmalloc::cache;

namespace {

template <typename T>
T* null_if(int error, T* result) {
    return to_status(error) == 0 ? result : nullptr;
}

int explain_bad_pool(const Cache* cache, unsigned access) {
    if (cache == nullptr) return explain(EINVAL, "the cache is NULL");
    if ((access & PINMALLOC_ACCESS_PRIVATE) != 0)
        return explain(EINVAL, "a pool's blocks share their keys, so its access cannot be private");
    return 0;
}

[[gnu::noinline]] void* refuse_allocation(const BlockPool* pool, Bytes alignment) {
    to_status(pool == nullptr ? explain(EINVAL, "the pool is NULL")
              : pool->is_inherited()
                  ? explain_inherited_pool()
                  : explain(EINVAL, "the alignment, %zu, is not a power of two", alignment));
    return nullptr;
}

int find_key(const BlockPool* pool, const void* address, pinmalloc_key* key) {
    if (pool == nullptr || key == nullptr)
        return explain(EINVAL, "the %s is NULL", pool == nullptr ? "pool" : "place for the key");
    if (pool->is_inherited()) return explain_inherited_pool();
    auto* piece = static_cast<Piece*>(libpinmalloc.pools->owner_of(*pool->heap, address));
    if (piece == nullptr) return explain(EINVAL, "%p is in no block of this pool", address);
    if (const int error = renew_key(*pool, *piece)) return error;
    *key = piece->key;
    return 0;
}

[[gnu::noinline]] int find_key_slowly(const BlockPool* pool, const void* address,
                                      pinmalloc_key* key) {
    return to_status(find_key(pool, address, key));
}

}  // namespace

PINMALLOC_EXPORT pinmalloc_pool* pinmalloc_pool_create(pinmalloc_cache* cache, unsigned access,
                                                       size_t max_bytes) {
    BlockPool* pool = nullptr;
    int error = explain_bad_pool(cache, access);
    if (error == 0 && max_bytes != 0 && max_bytes < libpinmalloc.pools->grain()) {
        error = explain(EINVAL, "max_bytes, %zu, is less than one of a pool's pages of %zu bytes",
                        max_bytes, libpinmalloc.pools->grain());
    }
    if (error == 0)
        error = create_pool(*cache, access, max_bytes != 0 ? max_bytes : SIZE_MAX, {}, pool);
    return null_if(error, pool);
}

PINMALLOC_EXPORT pinmalloc_pool* pinmalloc_pool_create_over(pinmalloc_cache* cache, unsigned access,
                                                            void* region, size_t length) {
    BlockPool* pool = nullptr;
    if (const int error = explain_bad_pool(cache, access)) return null_if(error, pool);
    const Bytes grain = libpinmalloc.pools->grain();
    const Address end = address_of(region) + length;
    const Range pages{align_up(address_of(region), grain), align_down(end, grain)};
    int error = 0;
    if (region == nullptr || end < address_of(region)) {
        error = explain(EINVAL, "the region %s", region == nullptr ? "is NULL" : "wraps around");
    } else if (length < grain || pages.empty()) {
        error = explain(
            EINVAL,
            "the %zu bytes at %p hold none of a pool's pages, which are %zu bytes long and aligned",
            length, region, grain);
    } else {
        error = create_pool(*cache, access, 0, pages, pool);
    }
    return null_if(error, pool);
}

PINMALLOC_EXPORT void* pinmalloc_pool_allocate(pinmalloc_pool* pool, size_t size,
                                               size_t alignment) {
    if (pool == nullptr || pool->is_inherited() || (alignment & (alignment - 1)) != 0) [[unlikely]]
        return refuse_allocation(pool, alignment);
    return libpinmalloc.pools->allocate(*pool->heap, size, alignment);
}

PINMALLOC_EXPORT void pinmalloc_pool_free(pinmalloc_pool* pool, void* block) {
    if (block == nullptr) return;
    if (pool == nullptr) [[unlikely]]
        fatal("pinmalloc_pool_free(%p): the pool is NULL", block);
    if (!pool->is_inherited()) [[likely]]
        libpinmalloc.pools->deallocate(*pool->heap, block);
}

PINMALLOC_EXPORT int pinmalloc_pool_key(const pinmalloc_pool* pool, const void* address,
                                        pinmalloc_key* key) {
    if (pool != nullptr && key != nullptr && !pool->is_inherited()) [[likely]] {
        const auto* piece = static_cast<Piece*>(pool->owners->of(address));
        if (piece != nullptr && !notices.need_lock() && piece->key_is_current) [[likely]] {
            *key = piece->key;
            return 0;
        }
    }
    return find_key_slowly(pool, address, key);
}

PINMALLOC_EXPORT int pinmalloc_pool_destroy(pinmalloc_pool* pool) {
    return pool != nullptr ? to_status(destroy(*pool)) : 0;
}
