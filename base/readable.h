// Looks at memory that may not be mapped, with system calls that every filter allows.
#pragma once

#include <linux/futex.h>

#include <cerrno>
#include <csignal>
#include <ctime>

#include "base/raw_syscall.h"

namespace pinmalloc {

// Of eight bytes. The kernel reads the signal set before it finds the request meaningless.
inline bool is_readable(const void* word) {
    return word != nullptr && kernel(SYS_rt_sigprocmask, -1, word, 0, _NSIG / 8) == -EINVAL;
}

// Whether the four bytes at an aligned address are readable, and not all 0. Pages that have been
// released are one or the other.
inline bool holds_data(Address address) {
    const timespec no_wait{};
    return kernel(SYS_futex, address, FUTEX_WAIT_PRIVATE, 0, &no_wait) == -EAGAIN;
}

}  // namespace pinmalloc
