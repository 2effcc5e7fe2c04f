#include "malloc/core/this_thread.h"

#include <pthread.h>

#include "malloc/core/allocator.h"
#include "malloc/small/threads.h"

namespace pinmalloc::heap {
namespace {

constinit pthread_once_t key_once = PTHREAD_ONCE_INIT;
constinit pthread_key_t exit_key{};
constinit bool have_key = false;

// A later destructor that calls the heap attaches a cache again, which earns it another round.
void detach_cache(void* cache) {
    this_threads_bins = &no_bins;
    release_cache(static_cast<ThreadCache*>(cache));
    settle(Caller{});
}

}  // namespace

ThreadCache* attach_cache() {
    ThreadCache* cache = acquire_cache();
    if (cache == nullptr) return nullptr;
    this_threads_bins = cache;  // First, since pthread_setspecific may allocate.
    const KeepErrno keep_errno;
    pthread_once(&key_once, [] { have_key = pthread_key_create(&exit_key, detach_cache) == 0; });
    if (have_key) pthread_setspecific(exit_key, cache);
    return cache;
}

}  // namespace pinmalloc::heap
