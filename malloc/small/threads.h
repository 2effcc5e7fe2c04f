// Which thread has which cache. A cache is never destroyed: it waits for the next thread.
#pragma once

#include "malloc/small/size_classes.h"

namespace pinmalloc::heap {

class ThreadCache;
class ThreadHeap;

// Null if memory has run out.
ThreadCache* acquire_cache();
void release_cache(ThreadCache* cache);

// Makes all calls on all threads take the slow path, from now on.
void close_fast_paths();
// The same for allocations alone.
void close_allocation_fast_path();

// A block from a heap that no thread owns, so that a free of it takes the slow path on any thread.
// Null if memory has run out.
void* allocate_apart(SizeClass size_class);

// Lets a live thread use the free blocks in the slabs that exited threads left.
void note_abandoned_slabs(SizeClass size_class);
void adopt_slabs(SizeClass size_class, ThreadHeap& adopter);

// Collects the remote frees of every heap whose owner is not at work in it.
void collect_all_remote_frees();

// No thread gets or gives up a cache meanwhile, but each goes on using its own.
void inspect_caches(void (*look)(ThreadCache&, void* context), void* context);

// Around fork, no thread may be at work in its slabs. `own` is the forking thread's cache, or null.
void stop_threads(const ThreadCache* own);
void resume_threads();
void forget_other_threads(const ThreadCache* own);

}  // namespace pinmalloc::heap
