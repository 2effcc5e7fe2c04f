/* in_use CASE SIZE: registers the second half of a block with io_uring, then frees something. */
#include <liburing.h>
#include <pinmalloc/cache.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv) {
    struct io_uring ring;
    if (argc != 3 || io_uring_queue_init(1, &ring, 0) != 0) return 2;
    const size_t size = strtoul(argv[2], NULL, 0);
    pinmalloc_cache* cache = pinmalloc_cache_create_uring(&ring, NULL);
    char* block = malloc(size);
    char* neighbour = malloc(size);
    pinmalloc_registration held;
    if (cache == NULL ||
        pinmalloc_cache_acquire(cache, block + size / 2, size - size / 2, 0, &held) != 0) {
        return 2;
    }
    if (strcmp(argv[1], "probe") == 0) return 0;
    printf("%p\n", (void*)block);
    fflush(stdout);
    if (strcmp(argv[1], "put") == 0) pinmalloc_cache_put(&held);
    if (strcmp(argv[1], "moved") == 0) return realloc(block, 4 * size) == NULL;
    free(strcmp(argv[1], "neighbour") == 0 ? neighbour : block);
    return 0;
}
