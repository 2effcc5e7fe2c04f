// Where the slow paths stop for the statistics and the profiler. Both are off in most processes.
#pragma once

#include <cstddef>

#include "malloc/core/host.h"
#include "malloc/pages/process_heap.h"

namespace pinmalloc::heap {

// Once this is set, the fast path of allocation is closed, and the host sees every allocation that
// does not come out of a thread's ration. Frees stay fast: the profiler puts its samples where no
// thread's fast path would free them.
inline constinit std::atomic<bool> sampling{false};

inline bool is_sampling() { return sampling.load(std::memory_order_relaxed); }

// The host hears when the heap's peak reaches this.
inline constinit std::atomic<Bytes> noteworthy_peak{SIZE_MAX};

inline void note_growth() {
    if (process_heap.peak_used() >= noteworthy_peak.load(std::memory_order_relaxed)) [[unlikely]]
        host.peak_rose();
}

}  // namespace pinmalloc::heap
