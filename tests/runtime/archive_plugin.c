/* A plug-in that makes a cache, and is linked with some of our archives. */
#include <pinmalloc/cache.h>
#include <stdlib.h>

static int pin(void* context, void* address, size_t length, unsigned access, pinmalloc_key* key) {
    (void)context, (void)address, (void)length, (void)access, (void)key;
    return 0;
}

static int unpin(void* context, void* address, size_t length, pinmalloc_key key) {
    (void)context, (void)address, (void)length, (void)key;
    return 0;
}

int run(void) {
    const pinmalloc_backend backend = {pin, unpin, NULL, 0, 0};
    pinmalloc_cache* cache = pinmalloc_cache_create(&backend, NULL);
    return cache == NULL || pinmalloc_cache_destroy(cache) != 0;
}
