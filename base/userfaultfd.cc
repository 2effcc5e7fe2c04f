#include "base/userfaultfd.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/guards.h"
#include "base/kernel.h"
#include "base/raw_syscall.h"

namespace pinmalloc {
namespace {

constexpr std::uint64_t needed_features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                                          UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_PAGEFAULT_FLAG_WP;
// UFFD_FEATURE_WP_ASYNC, of Linux 6.7, also admits a file's mapping, such as an object's data.
constexpr std::uint64_t any_kind_of_mapping = 1 << 15;

bool enable(long file, std::uint64_t features) {
    uffdio_api api{.api = UFFD_API, .features = features, .ioctls = 0};
    return kernel(SYS_ioctl, file, UFFDIO_API, &api) == 0 && (api.features & features) == features;
}

// A child that shares our memory tries first. Before Linux 5.16 its death would be ours too.
bool survives_filter() {
    if (linux_is_before("5.16")) return false;
    const auto attempt = [](void* /*unused*/) {
        const rlimit no_core{1, 1};  // Unlike 0, this also stops a dump into a pipe.
        kernel(SYS_prlimit64, 0, RLIMIT_CORE, &no_core, 0);
        open_userfaultfd();
        return 0;
    };
    alignas(16) std::array<std::byte, 8_KiB> stack;
    const NoSignals no_signals;
    const pid_t child =
        clone(attempt, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK, nullptr);
    int status = 0;
    return child > 0 && kernel(SYS_wait4, child, &status, __WALL, 0) == child && status == 0;
}

}  // namespace

Userfaultfd open_userfaultfd() {
    constexpr int user_mode_only = 1;
    if (const long result = kernel(close_range_call, ~0U, ~0U, 0); result < 0) {
        return {static_cast<int>(result), "the kernel refuses close_range"};
    }
    long file = kernel(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | user_mode_only);
    if (file == -EINVAL) file = kernel(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return {static_cast<int>(file), "the kernel refuses userfaultfd"};
    // A program that has closed a standard stream counts on its next open to take that number.
    if (file <= STDERR_FILENO) {
        const long low =
            std::exchange(file, kernel(SYS_fcntl, file, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
        kernel(SYS_close, low);
        if (file < 0) return {static_cast<int>(file), "no descriptor is left for userfaultfd"};
    }
    if (enable(file, needed_features | any_kind_of_mapping) || enable(file, needed_features)) {
        return {static_cast<int>(file)};
    }
    kernel(SYS_close, file);
    return {-ENOTSUP, "the kernel's userfaultfd lacks write protection"};
}

Userfaultfd open_userfaultfd_warily() {
    const char* preloaded = getenv("LD_PRELOAD");
    if (preloaded != nullptr && strstr(preloaded, "vgpreload_core") != nullptr) {
        return {-ENOSYS, "Valgrind does not know userfaultfd, and would warn of it"};
    }
    if (kernel(SYS_prctl, PR_GET_SECCOMP) > 0 && !survives_filter()) {
        return {-EPERM, "a seccomp filter may kill for userfaultfd"};
    }
    return open_userfaultfd();
}

bool watch_through(int file, Range pages) {
    uffdio_register wish{{pages.begin, pages.size()}, UFFDIO_REGISTER_MODE_WP, 0};
    return kernel(SYS_ioctl, file, UFFDIO_REGISTER, &wish) == 0;
}

}  // namespace pinmalloc
