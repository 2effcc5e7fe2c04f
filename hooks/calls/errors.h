// Between libc's way to fail, with -1 and errno, and the kernel's, with -errno.
#pragma once

#include <cerrno>

#include "base/guards.h"
#include "hooks/calls/call.h"

namespace pinmalloc::hooks {

template <typename CallLibc>
long to_kernel(CallLibc call_libc) {
    const KeepErrno keep_errno;
    const long result = to_word(call_libc());
    return result == -1 ? -errno : result;
}

inline long to_libc(long result) {
    if (!is_error(result)) return result;
    errno = static_cast<int>(-result);
    return -1;
}

}  // namespace pinmalloc::hooks
