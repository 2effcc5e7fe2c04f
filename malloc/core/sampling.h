// Where the slow paths stop for the statistics and the profiler. Both are off in most processes.
#pragma once

#include <cstddef>

#include "malloc/core/host.h"
#include "malloc/pages/process_heap.h"
#include "malloc/small/bins.h"

namespace pinmalloc::heap {

// Once this is set, every allocation takes the slow path, and is counted. Frees stay fast: the
// profiler puts its samples where no thread's fast path would free them.
inline constinit std::atomic<bool> sampling{false};
// The sizes below this may still come from a bin. 0 unless sampling, or if there is a layer.
inline constinit std::atomic<Bytes> counted_size_limit{0};
inline PINMALLOC_THREAD_LOCAL std::ptrdiff_t bytes_until_sample = 0;

inline bool is_sampling() { return sampling.load(std::memory_order_relaxed); }

// Null if a sample is due, or the bin is empty.
[[gnu::always_inline]] inline void* allocate_counted(Bytes size) {
    if (size >= counted_size_limit.load(std::memory_order_relaxed)) return nullptr;
    const std::ptrdiff_t left = bytes_until_sample - static_cast<std::ptrdiff_t>(size);
    void* block = left > 0 && this_threads_bins != &no_bins
                      ? this_threads_bins->pop(class_for(size))
                      : nullptr;
    if (block != nullptr) bytes_until_sample = left;
    return block;
}

// The host hears when the heap's peak reaches this.
inline constinit std::atomic<Bytes> noteworthy_peak{SIZE_MAX};

inline void note_growth() {
    if (process_heap.peak_used() >= noteworthy_peak.load(std::memory_order_relaxed)) [[unlikely]]
        host.peak_rose();
}

}  // namespace pinmalloc::heap
