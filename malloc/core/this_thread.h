// The calling thread's cache, from its first call to its exit and beyond.
#pragma once

#include "malloc/small/thread_cache.h"

namespace pinmalloc::heap {

// Null while the thread has none.
inline ThreadCache* current_cache() {
    return this_threads_bins != &no_bins ? static_cast<ThreadCache*>(this_threads_bins) : nullptr;
}

// Gives the thread a cache until it exits. Null if memory has run out.
ThreadCache* attach_cache();

}  // namespace pinmalloc::heap
