#include "insight/statistics/standard_error.h"

#include <fcntl.h>

#include "base/raw_syscall.h"
#include "base/text.h"

// What runs a thread_local object's destructor. exit() calls these before any atexit function.
extern "C" int __cxa_thread_atexit_impl(void (*function)(void*), void* argument, void* in_object);

namespace pinmalloc::statistics {
namespace {

constinit struct stat first {};
constinit Text path{};
constinit int copy = -1;

void copy_at_exit(void* /*unused*/) {
    if (is_open_as(STDERR_FILENO, first))
        copy =
            static_cast<int>(kernel(SYS_fcntl, STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

}  // namespace

void remember_standard_error() {
    if (kernel(SYS_fstat, STDERR_FILENO, &first) != 0) return;
    kernel(SYS_readlinkat, AT_FDCWD, "/proc/self/fd/2", path.data(), path.size() - 1);
    // Another thread may end long before the program does.
    if (kernel(SYS_gettid) == kernel(SYS_getpid))
        __cxa_thread_atexit_impl(copy_at_exit, nullptr, &copy);
}

bool is_open_as(int descriptor, const struct stat& file) {
    struct stat now {};
    return kernel(SYS_fstat, descriptor, &now) == 0 && now.st_dev == file.st_dev &&
           now.st_ino == file.st_ino;
}

bool was_standard_error(const struct stat& file) {
    return file.st_dev == first.st_dev && file.st_ino == first.st_ino;
}

int first_standard_error() {
    for (const int descriptor : {STDERR_FILENO, copy, STDOUT_FILENO}) {
        if (is_open_as(descriptor, first)) return descriptor;
    }
    // A file or a terminal can be opened again.
    struct stat named {};
    if (path[0] != '/' || kernel(SYS_newfstatat, AT_FDCWD, path.data(), &named, 0) != 0 ||
        !was_standard_error(named)) {
        return -1;
    }
    return copy = static_cast<int>(kernel(SYS_openat, AT_FDCWD, path.data(),
                                          O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
}

}  // namespace pinmalloc::statistics
