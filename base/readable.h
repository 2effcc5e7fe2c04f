// Looks at memory that may not be mapped, with system calls that every filter allows.
#pragma once

#include <linux/futex.h>

#include <cerrno>
#include <ctime>

#include "base/raw_syscall.h"
#include "base/units.h"

namespace pinmalloc {

// Of the aligned four bytes around it. The kernel compares them, and then moves no waiter.
inline bool is_readable(const void* address) {
    const Address word = align_down(address_of(address), 4);
    const long result = kernel(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0);
    return result == 0 || result == -EAGAIN;
}

// Whether the four bytes at an aligned address are readable, and not all 0. Pages that have been
// released are one or the other.
inline bool holds_data(Address address) {
    const timespec no_wait{};
    return kernel(SYS_futex, address, FUTEX_WAIT_PRIVATE, 0, &no_wait) == -EAGAIN;
}

}  // namespace pinmalloc
