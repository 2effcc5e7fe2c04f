/* pinmalloc tells handlers of a release: the physical pages behind an address range go away or are
 * replaced. The contract, which docs/handlers.md gives in full:
 *
 *  1. A handler hears of every page before it is released, while its contents are intact.
 *  2. No lock of pinmalloc is held. It may call malloc, free, munmap and ibv_dereg_mr, and take its
 *     own locks. Handlers may run on several threads at once.
 *  3. The heap hands the range to nobody until the release is done.
 *  4. What a handler frees stays retained for now. A munmap that it makes is reported at once.
 *  5. The heap reports from free, realloc, a trim or a thread's exit, but not if libc, the loader,
 *     libibverbs or an MPI stack made the call; from an allocation only as the last resort
 *     before ENOMEM.
 *  6. The heap releases nothing between pinmalloc_defer_begin() and pinmalloc_defer_end().
 *  7. Unregistering returns once no other thread is in that handler.
 *  8. free keeps errno and is no cancellation point. No thread is started.
 *  9. Registration fails when the releases of the allocator in use cannot be seen.
 *
 * The author of a handler must know three things:
 *
 *  - Compilers assume that free never calls back. State that a handler changes must be atomic,
 *    volatile or under a lock.
 *  - A forked child inherits the handlers, but the registrations are still its parent's:
 *    deregistering one in the child breaks the parent's next transfer. Forget them in
 *    pthread_atfork.
 *  - free is not a release. A retained block stays registered, remote keys included, when its next
 *    owner gets it. */
#ifndef PINMALLOC_PINMALLOC_H
#define PINMALLOC_PINMALLOC_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Told of a range of whole pages. It must return: no longjmp, exception or pthread_exit. */
typedef void pinmalloc_handler_t(void* address, size_t length, void* context);

/* Has `before` called before each release, and `after` (which may be NULL) once the release has
 * been made or has failed. A cache must keep no registration made in the range between the two.
 * Returns 0, or -1 with errno set: EINVAL (`before` is NULL), EEXIST (`before` is already
 * subscribed with this context), ENOSPC (64 handlers are) or ENOTSUP (releases cannot be seen). */
int pinmalloc_subscribe(pinmalloc_handler_t* before, pinmalloc_handler_t* after, void* context);

/* Ends a subscription, and returns once no other thread is in either of its functions. Never call
 * it under a lock that they take. A handler may unsubscribe itself, and then does not wait for
 * other threads that do the same. Returns 0, or -1 with errno ENOENT. */
int pinmalloc_unsubscribe(pinmalloc_handler_t* before, void* context);

/* Between these the heap releases nothing on the calling thread. They nest. Use them around a lock
 * that a handler takes. */
void pinmalloc_defer_begin(void);
void pinmalloc_defer_end(void);

/* Prepares for a checkpoint: drops the idle registrations of pinmalloc's caches, and waits until no
 * other thread is inside a release, a handler or a wrapped verbs call. From then until
 * pinmalloc_resume(), other threads that begin one are held back; the caller is not. Calls nest.
 * Waits for at most `limit_ms` milliseconds, or without limit if that is negative.
 * Returns 0, or -1 with errno set and nobody held back: ETIMEDOUT (pinmalloc_last_error() names
 * what is still held) or EDEADLK (the caller is itself inside one). */
int pinmalloc_quiesce(int limit_ms);

/* Ends the calling thread's pinmalloc_quiesce(). Returns 0, or -1 with errno EPERM. */
int pinmalloc_resume(void);

/* Why the calling thread's last failed call to this library failed. Never NULL. */
const char* pinmalloc_last_error(void);

enum pinmalloc_coverage_flag {
    /* The kinds of release that are seen. */
    PINMALLOC_SEES_HEAP = 1 << 0,     /* by the allocator that is really in use */
    PINMALLOC_SEES_MAPPINGS = 1 << 1, /* munmap, mmap, mremap, madvise, brk, shmdt and the like */
    PINMALLOC_SEES_FILES = 1 << 2,    /* truncation or a hole under a shared mapping */
    PINMALLOC_SEES_SYSCALL = 1 << 3,  /* the same calls through syscall() */
    PINMALLOC_SEES_LIBC = 1 << 4,     /* dlclose, a thread's stack and libc's other own unmaps */

    /* Which of rules 2 to 6 hold for the allocator's releases. */
    PINMALLOC_RULE_UNLOCKED = 1 << 8,
    PINMALLOC_RULE_BRACKETED = 1 << 9,
    PINMALLOC_RULE_NOT_REENTERED = 1 << 10,
    PINMALLOC_RULE_SAFE_MOMENTS = 1 << 11,
    PINMALLOC_RULE_DEFERRABLE = 1 << 12
};

/* The flags above that hold for a handler in this process. */
unsigned pinmalloc_coverage(void);

/* Proves each of the given flags with real releases of scratch memory, which other handlers hear of
 * too. Returns 0, or -1 with errno set: ENOTSUP (a flag does not hold), EINVAL (it is no flag), or
 * the error of a call that the test needed. pinmalloc_last_error() names the release. Not for use
 * in a handler, or while deferring. pinmalloc_self_test(pinmalloc_coverage()) tests all that is
 * claimed. */
int pinmalloc_self_test(unsigned flags);

/* Sends the calls that any object makes to the function `symbol` to `replacement`, for good: those
 * of each object that is loaded now, and of each later one once its dlopen has returned.
 *
 * `original` may be NULL. Before the first call is diverted, it gets the function to pass calls on
 * to: the previous replacement, or else the symbol's first definition other than `replacement`.
 * `spared` is NULL, or a list of objects to leave alone that ends with NULL. Each is a path, or a
 * file name with or without its suffixes: "libz", "libz.so", "libz.so.1" or the program's name.
 *
 * Returns 0, or -1 with errno set: EINVAL (no name, no replacement, or not a function), ENOENT (not
 * defined), ENOMEM, EACCES (some object could not be changed) or ENOTSUP (a static program). */
int pinmalloc_redirect(const char* symbol, void* replacement, void** original,
                       const char* const* spared);

enum pinmalloc_counter_id {
    PINMALLOC_MAPPED_BYTES = 0,   /* address space that the heap has now */
    PINMALLOC_USED_BYTES = 1,     /* of that, in large blocks and slabs */
    PINMALLOC_RETAINED_BYTES = 2, /* of the address space, free but not yet released */
    PINMALLOC_RELEASED_BYTES = 3, /* released by the heap so far */
    PINMALLOC_REPORTS = 4,        /* releases that handlers were told of so far */
    PINMALLOC_REPORTED_BYTES = 5, /* and their total size */

    PINMALLOC_PEAK_USED_BYTES = 6,      /* the most that PINMALLOC_USED_BYTES has been */
    PINMALLOC_PEAK_RSS_BYTES = 7,       /* the most that the whole process has had resident */
    PINMALLOC_REUSED_BYTES = 8,         /* not kept: always 0 */
    PINMALLOC_ELAPSED_NANOSECONDS = 9,  /* since pinmalloc was loaded */
    PINMALLOC_LOADING = 10,             /* an enum pinmalloc_loading */
    PINMALLOC_HANDLERS_REGISTERED = 11, /* so far, those of pinmalloc's caches too */
    PINMALLOC_PAGE_FAULTS = 26,         /* of the whole process, minor and major */

    /* The rest are counted only while statistics or a profile are turned on. Times are summed over
     * threads, and all but the first are of all the caches of <pinmalloc/cache.h>. */
    PINMALLOC_HANDLER_NANOSECONDS = 12,
    PINMALLOC_PEAK_PINNED_BYTES = 13,
    PINMALLOC_REGISTER_NANOSECONDS = 14,
    PINMALLOC_ALL_CACHE_HITS = 15,
    PINMALLOC_ALL_CACHE_MISSES = 16,
    PINMALLOC_ALL_CACHE_EVICTIONS = 17,
    PINMALLOC_ALL_CACHE_INVALIDATIONS = 18,
    /* Registrations that were made but not kept: */
    PINMALLOC_UNCACHED_UNWATCHED = 19,      /* a release of their memory might not be seen */
    PINMALLOC_UNCACHED_PRIVATE = 20,        /* private, or passed through by libpinmalloc-verbs */
    PINMALLOC_UNCACHED_OVER_BUDGET = 21,    /* there was no room */
    PINMALLOC_UNCACHED_DURING_RELEASE = 22, /* their pages were being released */

    PINMALLOC_PEAK_POOL_BYTES = 23, /* the part of the pinned bytes that pools had, at the most */

    /* These two are not of the caches. */
    PINMALLOC_PEAK_HUGE_PAGE_BYTES = 24, /* the most that was found on transparent huge pages */
    PINMALLOC_VERBS_REGISTRATIONS = 25   /* that libraries asked of libibverbs */
};

enum pinmalloc_loading {
    PINMALLOC_LOADED_LINKED = 1,
    PINMALLOC_LOADED_PRELOADED = 2,
    PINMALLOC_LOADED_LATE = 3,  /* behind libc, as by dlopen */
    PINMALLOC_LOADED_STATIC = 4 /* in a fully static program */
};

/* A counter's value; 0 for one that this version or this memory manager does not keep. */
size_t pinmalloc_counter(enum pinmalloc_counter_id id);

/* Writes a snapshot of the heap profile: what each call stack holds now. `path` may have %r and the
 * like, as PINMALLOC_PROFILE_FILE may. NULL stands for that file's name with ".1", ".2" and so on.
 * Returns 0, or -1 with errno set: ENOTSUP (the profiler is off), EDEADLK (in a signal handler that
 * has interrupted pinmalloc), or the error of the write. */
int pinmalloc_write_profile(const char* path);

#ifdef __cplusplus
}
#endif

#endif
