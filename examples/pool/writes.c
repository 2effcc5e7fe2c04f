/* Moves data by RDMA writes between the blocks of a pool, and checks every byte. No transfer
 * registers anything. Build it with:
 *
 *     cc writes.c ../verbs/loopback.c $(pkg-config --cflags --libs pinmalloc-cache libibverbs) -o
 * writes */
#include <err.h>
#include <pinmalloc/pool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../verbs/loopback.h"

enum { WRITES = 200, LONGEST_LOG = 18 };

static void check(int succeeded) {
    if (!succeeded) errx(EXIT_FAILURE, "%s", pinmalloc_last_error());
}

static struct ibv_mr* region_of(const pinmalloc_pool* pool, const void* block) {
    pinmalloc_key key;
    check(pinmalloc_pool_key(pool, block, &key) == 0);
    return key.mr;
}

static unsigned char byte_of(unsigned write, size_t offset) { return (write + offset) % 251 + 1; }

/* Returns how many bytes arrived wrong. */
static size_t write_once(const struct loopback* link, pinmalloc_pool* pool, unsigned write) {
    const uint32_t length = (1U << write % (LONGEST_LOG + 1)) + write;
    unsigned char* from = pinmalloc_pool_allocate(pool, length, 0);
    unsigned char* to = pinmalloc_pool_allocate(pool, length, 0);
    check(from != NULL && to != NULL);
    for (size_t i = 0; i < length; ++i) from[i] = byte_of(write, i);
    memset(to, 0, length);

    const struct ibv_sge source = {(uintptr_t)from, length, region_of(pool, from)->lkey};
    loopback_write(link, source, to, region_of(pool, to)->rkey);

    size_t wrong = 0;
    for (size_t i = 0; i < length; ++i) wrong += to[i] != byte_of(write, i);
    pinmalloc_pool_free(pool, from);
    pinmalloc_pool_free(pool, to);
    return wrong;
}

int main(int argc, char** argv) {
    if (argc != 4) errx(BAD_USAGE, "arguments: DEVICE PORT GID-INDEX");
    const struct loopback link =
        loopback_open(argv[1], loopback_number(argv[2]), loopback_number(argv[3]));
    pinmalloc_cache* cache = pinmalloc_cache_create_verbs(link.pd, NULL);
    check(cache != NULL);
    pinmalloc_pool* pool = pinmalloc_pool_create(
        cache, PINMALLOC_ACCESS_LOCAL_WRITE | PINMALLOC_ACCESS_REMOTE_WRITE, 0);
    check(pool != NULL);

    size_t wrong = 0;
    for (unsigned write = 0; write < WRITES; ++write) wrong += write_once(&link, pool, write);
    printf("%d writes, %zu registrations, %zu wrong bytes\n", WRITES,
           pinmalloc_cache_counter(cache, PINMALLOC_CACHE_MISSES), wrong);

    check(pinmalloc_pool_destroy(pool) == 0 && pinmalloc_cache_destroy(cache) == 0);
    loopback_close(&link);
    return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
