/* What ptmalloc, LAM/MPI and older versions of glibc declared in <malloc.h>, and today's does not.
 * Old source builds unchanged with -include pinmalloc/ptmalloc.h. See docs/legacy.md. */
#ifndef PINMALLOC_PTMALLOC_H
#define PINMALLOC_PTMALLOC_H

/* No header of libc: that would settle its features before the source can define _GNU_SOURCE. */
#include <stddef.h>

#ifndef __cplusplus
#define PINMALLOC_NOTHROW
#elif __cplusplus < 201103L
#define PINMALLOC_NOTHROW throw()
#else
#define PINMALLOC_NOTHROW noexcept
#endif

#ifndef __malloc_ptr_t
#define __malloc_ptr_t void*
#endif
#ifndef __MALLOC_HOOK_VOLATILE
#define __MALLOC_HOOK_VOLATILE volatile
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Each is the same as free. */
void cfree(void* block) PINMALLOC_NOTHROW;
void free_sized(void* block, size_t size) PINMALLOC_NOTHROW;
void free_aligned_sized(void* block, size_t alignment, size_t size) PINMALLOC_NOTHROW;

/* Allocate `count` blocks, each of which is freed by itself: zeroed ones of one size, or one of
 * each of `sizes`. Their addresses go into `blocks`, or into a new array, also to be freed, if that
 * is NULL. Return the array; or NULL, with errno ENOMEM and nothing left allocated. */
void** independent_calloc(size_t count, size_t size, void** blocks) PINMALLOC_NOTHROW;
void** independent_comalloc(size_t count, size_t* sizes, void** blocks) PINMALLOC_NOTHROW;

/* These always fail: with NULL and errno ENOSYS, and with -1. */
void* malloc_get_state(void) PINMALLOC_NOTHROW;
int malloc_set_state(void* state) PINMALLOC_NOTHROW;

/* sbrk and munmap, with a report of what they release. */
void* lam_ptmalloc2_sbrk(int increment);
int lam_ptmalloc2_munmap(void* address, size_t length);

/* A hook that is not NULL is called in place of the heap, with the address of the calling code. To
 * reach the heap it clears the variable for the length of its own call, so only one thread at a
 * time can. */
extern void* (*__MALLOC_HOOK_VOLATILE __malloc_hook)(size_t size, const void* caller);
extern void* (*__MALLOC_HOOK_VOLATILE __realloc_hook)(void* block, size_t size, const void* caller);
extern void* (*__MALLOC_HOOK_VOLATILE __memalign_hook)(size_t alignment, size_t size,
                                                       const void* caller);
extern void (*__MALLOC_HOOK_VOLATILE __free_hook)(void* block, const void* caller);

/* Define `void (*__malloc_initialize_hook)(void)` to have a function called once, before the first
 * block is allocated. It is not declared here, since only some old programs make it volatile. */

/* Never called, since the heap does not move the break. */
extern void (*__MALLOC_HOOK_VOLATILE __after_morecore_hook)(void);

#ifdef __cplusplus
}
#endif

#endif
