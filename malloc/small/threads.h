// Which thread has which cache and which heap. Neither is ever destroyed: it waits for a later
// thread.
#pragma once

#include <atomic>

#include "malloc/small/slab_heap.h"

namespace pinmalloc::heap {

class ThreadCache;

// Null if memory has run out.
ThreadCache* acquire_cache();
void release_cache(ThreadCache* cache);

// For the owner of a cache that is not active, or that could have a better heap: one of the node
// that it runs on, or one that it need not share.
void choose_heap(ThreadCache& cache);
bool could_have_better_heap(const SlabHeap& heap);

// Makes all calls on all threads take the slow path, from now on.
void close_fast_paths();
// The same for allocations alone.
void close_allocation_fast_path();
// Makes each call ask first whether it may take the fast path: see malloc/core/guard.h.
void guard_fast_paths();

// While the heap has memory on loan, it must hear of time passing even from a trickle of small
// calls. So every free then takes the guard's second test, which counts it, and a few look at the
// clock.
inline constinit std::atomic<bool> frees_are_metered{false};
void meter_frees(bool wanted);

// A block of the same class as the small block `like`, from a heap that no thread owns, so that a
// free of it takes the slow path on any thread. Null if memory has run out.
void* allocate_apart(const void* like);

// A sweep looks at a few threads, and empties the bins of those that have been idle since the last
// ones. The heap has no thread of its own, so its slow paths call these, with no lock held.
inline constinit std::atomic<std::size_t> growth_of_next_sweep{SIZE_MAX};
void sweep_if_grown_enough();
inline void sweep_if_grown() {
    if (process_heap.growth().count >= growth_of_next_sweep.load(std::memory_order_relaxed))
        [[unlikely]]
        sweep_if_grown_enough();
}
void sweep_if_time_has_passed();

// Empties the bins of every thread. `own` is the calling thread's cache, or null.
void drain_all_caches(ThreadCache* own);

// Releases the pages between live small blocks. Returns whether there were any.
bool trim_slabs(SlabTrim& trim);

// Takes time in proportion to the running threads. Exact while no other thread allocates or frees.
SlabCounts count_slabs();

// Around fork, no thread may be at work in a slab. `own` is the forking thread's cache, or null.
void stop_threads();
void resume_threads();
void forget_other_threads(ThreadCache* own);

}  // namespace pinmalloc::heap
