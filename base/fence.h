// A memory barrier on every running thread, which lets a frequent path leave out its own.
#pragma once

#include <linux/membarrier.h>

#include "base/clock.h"
#include "base/filter.h"

namespace pinmalloc {

// False where the kernel lacks the call, or a filter refuses it.
inline bool prepare_fences() {
    return optional_call(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0;
}

// A restart from a checkpoint loses the preparation.
inline bool fence_all_threads() {
    const auto fence = [] {
        return optional_call(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0;
    };
    return fence() || (prepare_fences() && fence());
}

// For when a filter has come to refuse that call. No store stays unseen for this long.
inline void outlast_stores() {
    constexpr std::chrono::milliseconds long_enough(20);
    for (const Time end = now() + long_enough; now() < end;) sleep_for(long_enough);
}

}  // namespace pinmalloc
