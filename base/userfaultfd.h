// A userfaultfd that tells of releases, and never of a fault.
#pragma once

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

#include <cstdint>

#include "base/units.h"

namespace pinmalloc {

// Older headers lack these. Both requests take an array of words.
inline constexpr long close_range_call = 436;
inline constexpr int close_range_unshare = 1 << 1;
inline constexpr unsigned uffdio_move_request = _IOWR(UFFDIO, 5, std::uint64_t[5]);
inline constexpr unsigned uffdio_continue_request = _IOWR(UFFDIO, 7, std::uint64_t[4]);

struct Userfaultfd {
    int file = -1;             // Or -errno.
    const char* refused = "";  // Which step failed.
};

// Ranges are registered for write protection, which nobody then applies. So the kernel need not
// trust us with its own faults, and an ordinary user may do this.
Userfaultfd open_userfaultfd();

// The same, but it does not risk a call for which a seccomp filter may kill the process.
Userfaultfd open_userfaultfd_warily();

// Whether the kernel lets `file` watch these whole pages. It refuses those of another userfaultfd.
bool watch_through(int file, Range pages);

}  // namespace pinmalloc
