// A userfaultfd that tells of releases, and never of a fault.
#pragma once

#include <fcntl.h>
#include <sys/ioctl.h>

#include <linux/userfaultfd.h>

#include "base/raw_syscall.h"

namespace pinmalloc {

// Older headers lack these.
inline constexpr long close_range_call = 436;
inline constexpr int close_range_unshare = 1 << 1;

struct Userfaultfd {
    int file = -1;             // Or -errno.
    const char* refused = "";  // Which step failed.
};

// Ranges are registered for write protection, which nobody then applies. So the kernel need not
// trust us with its own faults, and an ordinary user may do this.
inline Userfaultfd open_userfaultfd() {
    constexpr int user_mode_only = 1;
    if (const long result = kernel(close_range_call, ~0U, ~0U, 0); result < 0) {
        return {static_cast<int>(result), "the kernel refuses close_range"};
    }
    long file = kernel(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | user_mode_only);
    if (file == -EINVAL) file = kernel(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return {static_cast<int>(file), "the kernel refuses userfaultfd"};
    constexpr std::uint64_t features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                                       UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_PAGEFAULT_FLAG_WP;
    uffdio_api api{.api = UFFD_API, .features = features, .ioctls = 0};
    if (kernel(SYS_ioctl, file, UFFDIO_API, &api) == 0 && (api.features & features) == features) {
        return {static_cast<int>(file)};
    }
    kernel(SYS_close, file);
    return {-ENOTSUP, "the kernel's userfaultfd lacks write protection"};
}

}  // namespace pinmalloc
