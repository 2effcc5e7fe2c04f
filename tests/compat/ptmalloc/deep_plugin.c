/* Loaded with RTLD_DEEPBIND, so the loader looks its calls up in libc. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

void* early_blocks[4];
static const size_t early_sizes[4] = {100, 100 << 10, 100 << 10, 40 << 20};

__attribute__((constructor)) static void allocate_early(void) {
    free(realloc(strdup("libc gets this block from pinmalloc"), 5000));
    for (int i = 0; i < 4; ++i) early_blocks[i] = memset(malloc(early_sizes[i]), 7, early_sizes[i]);
    /* As a library does that has a pin cache of its own. */
    if (getenv("KEEP_PAGES") != NULL) mallopt(M_MMAP_MAX, 0), mallopt(M_TRIM_THRESHOLD, -1);
}

void* plugin_malloc(size_t size) { return malloc(size); }
void* plugin_realloc(void* block, size_t size) { return realloc(block, size); }
int plugin_trim(void) { return malloc_trim(0); }
void plugin_free(void* block) { free(block); }
