/* own_free LIBRARY: has the stand-in free a block, and then frees one itself. Prints after each
 * whether the heap has released anything. */
#include <dlfcn.h>
#include <pinmalloc/pinmalloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { size = 8 << 20 };

static void* filled(void) { return memset(malloc(size), 1, size); }

int main(int argc, char** argv) {
    int (*free_and_count)(void*) = NULL;
    *(void**)&free_and_count = dlsym(dlopen(argv[argc - 1], RTLD_NOW), "free_and_count");
    void* blocks[] = {filled(), filled()};
    const size_t before = pinmalloc_counter(PINMALLOC_RELEASED_BYTES);
    free_and_count(blocks[0]);
    const size_t between = pinmalloc_counter(PINMALLOC_RELEASED_BYTES);
    free(blocks[1]);
    const size_t after = pinmalloc_counter(PINMALLOC_RELEASED_BYTES);
    printf("%s, %s\n", between > before ? "released" : "kept",
           after > between ? "released" : "kept");
    return 0;
}
