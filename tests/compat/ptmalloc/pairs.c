/* Small blocks, in a program that may name a hook which it never sets, or wrap malloc. */
#include <pinmalloc/ptmalloc.h>
#include <stdlib.h>

#ifdef NAMES_HOOK
void never_called(void) { __malloc_hook = NULL; }
#endif

#ifdef WRAPS_MALLOC
void* __libc_malloc(size_t size);
void* malloc(size_t size) { return __libc_malloc(size); }
#endif

__attribute__((noinline)) void make_pairs(void) {
    for (int i = 0; i < 10000; ++i) free(malloc(48));
}

int main(void) {
    make_pairs();
    return 0;
}
