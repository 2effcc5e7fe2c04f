// What the tests use, and the headers of Enterprise Linux 8 lack.
#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#if !__GLIBC_PREREQ(2, 30)
inline pid_t gettid() { return static_cast<pid_t>(syscall(SYS_gettid)); }
inline int tgkill(pid_t process, pid_t thread, int signal) {
    return static_cast<int>(syscall(SYS_tgkill, process, thread, signal));
}
#endif

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
