/* Caches the registrations of a device that only counts them. */
#include <pinmalloc/cache.h>
#include <stdio.h>
#include <stdlib.h>

static int add(void* count, void* address, size_t length, unsigned access, pinmalloc_key* key) {
    (void)address, (void)length, (void)access;
    key->index = ++*(int*)count;
    return 0;
}

static int drop(void* count, void* address, size_t length, pinmalloc_key key) {
    (void)count, (void)address, (void)length, (void)key;
    return 0;
}

static int fail(void) {
    fprintf(stderr, "%s\n", pinmalloc_last_error());
    return 1;
}

int main(void) {
    enum { buffer_size = 64 << 10, transfers = 100 };
    int registrations = 0;
    const pinmalloc_backend device = {add, drop, &registrations, 0, 0};
    pinmalloc_cache* cache = pinmalloc_cache_create(&device, NULL);
    if (cache == NULL) return fail();

    void* buffer = calloc(1, buffer_size);
    for (int i = 0; i < transfers; ++i) {
        pinmalloc_registration held;
        if (pinmalloc_cache_acquire(cache, buffer, buffer_size, 0, &held) != 0) return fail();
        pinmalloc_cache_put(&held);
    }
    free(buffer);
    printf("%d transfers, %d registered\n", transfers, registrations);
    return pinmalloc_cache_destroy(cache) == 0 ? 0 : fail();
}
