/* Pools of memory that is registered from the start. docs/pools.md is their manual.
 *
 * They are part of libpinmalloc-cache. Any thread may call these functions, but no signal handler.
 * One that fails returns -1 or NULL, sets errno, and leaves the cause for pinmalloc_last_error().
 */
#ifndef PINMALLOC_POOL_H
#define PINMALLOC_POOL_H

#include <pinmalloc/cache.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pinmalloc_pool pinmalloc_pool;

/* A pool that maps its own memory as it needs it, up to `max_bytes`; 0 for no limit of its own.
 * Its registrations are the cache's, and have the rights in `access`. */
pinmalloc_pool* pinmalloc_pool_create(pinmalloc_cache* cache, unsigned access, size_t max_bytes);

/* A pool over the whole 16 KiB pages of your region, which it registers now, and never reads or
 * writes. The region's pages must stay until the pool is destroyed. */
pinmalloc_pool* pinmalloc_pool_create_over(pinmalloc_cache* cache, unsigned access, void* region,
                                           size_t length);

/* `alignment` is a power of two, or 0; a block has at least 16. errno: ENOMEM when the pool, its
 * cache or the device is full, EINVAL, EPERM (in a forked child), or the back end's own. */
void* pinmalloc_pool_allocate(pinmalloc_pool* pool, size_t size, size_t alignment);

/* From any thread. `block` may be NULL. Anything else but a live block of this pool ends the
 * program, with a message. */
void pinmalloc_pool_free(pinmalloc_pool* pool, void* block);

/* `address` is any byte of a block. The key covers the whole block, and lasts as long as it does.
 * Fails with EINVAL for an address outside the pool. */
int pinmalloc_pool_key(const pinmalloc_pool* pool, const void* address, pinmalloc_key* key);

/* Before its cache. Fails with EBUSY, and leaves the pool usable, while a block is live. NULL is
 * allowed. */
int pinmalloc_pool_destroy(pinmalloc_pool* pool);

#ifdef __cplusplus
}
#endif

#endif
