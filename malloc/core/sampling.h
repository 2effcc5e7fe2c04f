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

// While this is set, the host may look at the heap before and after its use changes.
inline constinit std::atomic<bool> observed{false};

inline void let_host_observe() {
    if (observed.load(std::memory_order_relaxed)) [[unlikely]]
        host.observe();
}

}  // namespace pinmalloc::heap
