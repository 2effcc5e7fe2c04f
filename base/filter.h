// A program's own seccomp filter may allow no more than glibc's malloc needs, and kill for the
// rest. So once the hooks have seen one, the heap makes no other call.
#pragma once

#include <atomic>
#include <cerrno>

#include "base/raw_syscall.h"

namespace pinmalloc {

inline constinit std::atomic<bool> has_own_filter{false};

// kernel(), for a call that its caller can do without.
template <typename... Arguments>
long optional_call(long number, Arguments... arguments) {
    return has_own_filter.load(std::memory_order_relaxed) ? -ENOSYS : kernel(number, arguments...);
}

}  // namespace pinmalloc
