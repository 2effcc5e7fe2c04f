// Where the calling thread runs.
#pragma once

#include <sched.h>

#include <array>
#include <atomic>

#include "base/guards.h"

namespace pinmalloc::heap {

constexpr unsigned max_nodes = 64;

inline constinit std::array<std::atomic<bool>, 1024> processor_was_seen{};
inline constinit std::atomic<unsigned> processors_seen{0};

// One page heap serves all nodes. Calls libc's sched_getcpu, so hold no lock.
inline unsigned current_node() {
    const KeepErrno keep_errno;
    auto& seen = processor_was_seen[static_cast<unsigned>(sched_getcpu()) % 1024];
    if (!seen && !seen.exchange(true)) ++processors_seen;
    return 0;
}

inline unsigned processors_in_use() { return processors_seen.load(std::memory_order_relaxed); }

}  // namespace pinmalloc::heap
