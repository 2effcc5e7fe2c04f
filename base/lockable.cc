#include "base/lockable.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <array>

#include "base/raw_syscall.h"

namespace pinmalloc {
namespace {

// The root of a container has its capabilities in name only.
bool in_first_user_namespace() {
    constexpr ino_t first_user_namespace = 0xEFFFFFFD;  // The kernel's PROC_USER_INIT_INO.
    struct stat status {};
    return kernel(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/user", &status, 0) != 0 ||
           status.st_ino == first_user_namespace;
}

bool may_lock_anything() {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
    return kernel(SYS_capget, &header, sets.data()) == 0 &&
           (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0 &&
           in_first_user_namespace();
}

}  // namespace

Bytes lockable_bytes() {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    kernel(SYS_prlimit64, 0, RLIMIT_MEMLOCK, 0, &limit);
    return limit.rlim_cur == RLIM_INFINITY || may_lock_anything() ? SIZE_MAX : limit.rlim_cur;
}

}  // namespace pinmalloc
