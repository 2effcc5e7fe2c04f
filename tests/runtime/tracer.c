/* A preloaded tool whose wrappers allocate, before and after the call. Like most, it guards
 * against calling itself, and knows that glibc's malloc reaches none of its wrappers. */
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

static __thread __attribute__((tls_model("initial-exec"))) volatile int tracing;
static __thread __attribute__((tls_model("initial-exec"))) char* trace;

static void note(void) {
    static _Atomic unsigned count;
    if (tracing) return;
    tracing = 1;
    const size_t size = (size_t)24 << (count++ % 18);
    char* line = calloc(1, size);
    if (line == NULL || line[size - 1] != 0) abort();
    line[size - 1] = 1;
    if (trace != NULL && strcmp(trace, "kept") != 0) abort();
    trace = realloc(trace, size);
    memcpy(trace, "kept", sizeof "kept");
    free(line);
    tracing = 0;
}

#define WRAP(result, name, parameters, arguments)         \
    result name parameters {                              \
        static __typeof__(name)* next;                    \
        if (next == NULL) next = dlsym(RTLD_NEXT, #name); \
        note();                                           \
        result value = next arguments;                    \
        note();                                           \
        return value;                                     \
    }

WRAP(int, clock_gettime, (clockid_t clock, struct timespec* time), (clock, time))
WRAP(const char*, gnu_get_libc_version, (void), ())
WRAP(int, sched_getcpu, (void), ())
WRAP(int, pthread_once, (pthread_once_t * once, void (*run)(void)), (once, run))
WRAP(int, pthread_mutex_trylock, (pthread_mutex_t * mutex), (mutex))
WRAP(int, pthread_mutex_lock, (pthread_mutex_t * mutex), (mutex))
WRAP(int, pthread_mutex_unlock, (pthread_mutex_t * mutex), (mutex))
WRAP(int, madvise, (void* address, size_t length, int advice), (address, length, advice))
WRAP(int, munmap, (void* address, size_t length), (address, length))
WRAP(void*, mmap, (void* a, size_t n, int p, int f, int fd, off_t o), (a, n, p, f, fd, o))
