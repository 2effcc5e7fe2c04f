#include "cache/core/limits.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "base/settings.h"

namespace pinmalloc::cache {
namespace {

// The root of a container has its capabilities in name only.
bool in_first_user_namespace() {
    constexpr ino_t first_user_namespace = 0xEFFFFFFD;  // The kernel's PROC_USER_INIT_INO.
    struct stat status {};
    return stat("/proc/self/ns/user", &status) != 0 || status.st_ino == first_user_namespace;
}

bool may_lock_anything() {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
    return syscall(SYS_capget, &header, sets.data()) == 0 &&
           (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0 &&
           in_first_user_namespace();
}

}  // namespace

Bytes lockable_bytes() {
    rlimit limit{};
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return SIZE_MAX;
    return may_lock_anything() ? SIZE_MAX : limit.rlim_cur;
}

Bytes pinned_by_process() {
    const int file = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    std::array<char, 4096> text{};
    const bool got_text = read(file, text.data(), text.size() - 1) > 0;
    close(file);
    constexpr const char* label = "\nVmPin:";
    const char* line = got_text ? strstr(text.data(), label) : nullptr;
    return line != nullptr ? strtoul(line + strlen(label), nullptr, 10) * 1_KiB : 0;
}

Load shared_budget() {
    // Queues and rings are pinned too, and nothing is evicted for them.
    const Bytes lockable = lockable_bytes();
    return {std::min(lockable - lockable / 4, settings().cache_max_bytes),
            settings().cache_max_count};
}

}  // namespace pinmalloc::cache
