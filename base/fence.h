// A memory barrier on every running thread, which lets a frequent path leave out its own.
#pragma once

#include <linux/membarrier.h>

#include "base/raw_syscall.h"

namespace pinmalloc {

// False where the kernel lacks the call, or a filter refuses it.
inline bool prepare_fences() {
    return kernel(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0;
}

// A restart from a checkpoint loses the preparation.
inline bool fence_all_threads() {
    const auto fence = [] { return kernel(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0; };
    return fence() || (prepare_fences() && fence());
}

}  // namespace pinmalloc
