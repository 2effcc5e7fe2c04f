/* Registers two buffers again and again, and loses one of them each time. It also checks that the
 * C interface has the figures. */
#include <pinmalloc/cache.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define SIZE ((size_t)1 << 20)

static int pin(void* context, void* address, size_t length, unsigned access, pinmalloc_key* key) {
    (void)context, (void)length, (void)access;
    key->pointer = address;
    return usleep(100);
}

static int unpin(void* context, void* address, size_t length, pinmalloc_key key) {
    (void)context, (void)address, (void)length, (void)key;
    return 0;
}

static void* map(void) {
    return mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void* use(pinmalloc_cache* cache, void* buffer, unsigned access) {
    pinmalloc_registration held;
    if (pinmalloc_cache_acquire(cache, buffer, SIZE, access, &held) != 0) abort();
    pinmalloc_cache_put(&held);
    return buffer;
}

__attribute__((noinline)) void culprit(void* buffer) {
    if (munmap(buffer, SIZE) != 0) abort();
}

__attribute__((noinline)) void bystander(void) {
    if (munmap(map(), SIZE) != 0) exit(2);
}

int main(void) {
    const pinmalloc_backend backend = {pin, unpin, NULL, 0, 0};
    pinmalloc_cache* cache = pinmalloc_cache_create(&backend, NULL);
    void* steady = map();
    for (int i = 0; i < 200; ++i) {
        use(cache, steady, 0);
        culprit(use(cache, map(), 0));
        bystander();
    }
    use(cache, steady, PINMALLOC_ACCESS_PRIVATE);
    return pinmalloc_counter(PINMALLOC_ALL_CACHE_INVALIDATIONS) != 200 ||
           pinmalloc_counter(PINMALLOC_ALL_CACHE_HITS) != 199 ||
           pinmalloc_counter(PINMALLOC_LOADING) != PINMALLOC_LOADED_PRELOADED;
}
