// libc's functions that can truncate a file as they open it, or unmap one as they close it.
#include <fcntl.h>
#include <semaphore.h>

#include <climits>
#include <cstdio>
#include <cstring>

#include "elf/next.h"
#include "hooks/calls/effects.h"
#include "hooks/calls/files.h"

using namespace pinmalloc;
using namespace pinmalloc::hooks;

namespace {

// Calls `function`, which opens `path` with `flags`.
template <typename Function, typename... Arguments>
[[gnu::noinline]] auto report_and_open(int folder, const char* path, int flags, Function* function,
                                       Arguments... arguments) {
    ReportSet reports;
    report_releases(Call::of(SYS_openat, folder, path, flags), reports);
    return function(arguments...);
}

template <elf::Name name, typename Function, typename... Arguments>
auto open_with(int folder, const char* path, int flags, Arguments... arguments) {
    Function* const function = elf::next<name, Function>();
    if ((flags & O_TRUNC) == 0 || !anyone_watches()) [[likely]]
        return function(arguments...);
    return report_and_open(folder, path, flags, function, arguments...);
}

using Open = int(const char*, int, ...);
using OpenAt = int(int, const char*, int, ...);
using Creat = int(const char*, mode_t);
using Fopen = FILE*(const char*, const char*);

int flags_of(const char* mode) {
    if (mode[0] != 'w') return 0;
    // libc reads seven letters at most, and a comma leads the name of a character set.
    const bool exclusive = memchr(mode, 'x', std::min<size_t>(strcspn(mode, ","), 7)) != nullptr;
    return O_TRUNC | O_CREAT | (exclusive ? O_EXCL : 0);
}

template <elf::Name name>
FILE* reopen(const char* path, const char* mode, FILE* stream) {
    ReportSet reports;
    if (anyone_watches() && flags_of(mode) == (O_TRUNC | O_CREAT)) {
        report_truncation(path != nullptr ? FileName{AT_FDCWD, path} : FileName{fileno(stream)}, 0,
                          reports);
    }
    return elf::next<name, FILE*(const char*, const char*, FILE*)>()(path, mode, stream);
}

}  // namespace

// `mode` is there only if the flags call for it; otherwise its register's value is passed on
// unread.
PINMALLOC_WRAPPER int pinmalloc_wrap_open(const char* path, int flags, mode_t mode) {
    return open_with<"open", Open>(AT_FDCWD, path, flags, path, flags, mode);
}

PINMALLOC_WRAPPER int pinmalloc_wrap_open64(const char* path, int flags, mode_t mode) {
    return open_with<"open64", Open>(AT_FDCWD, path, flags, path, flags, mode);
}

PINMALLOC_WRAPPER int pinmalloc_wrap_openat(int folder, const char* path, int flags, mode_t mode) {
    return open_with<"openat", OpenAt>(folder, path, flags, folder, path, flags, mode);
}

PINMALLOC_WRAPPER int pinmalloc_wrap_openat64(int folder, const char* path, int flags,
                                              mode_t mode) {
    return open_with<"openat64", OpenAt>(folder, path, flags, folder, path, flags, mode);
}

// What _FORTIFY_SOURCE turns the four above into.
PINMALLOC_WRAPPER int pinmalloc_wrap___open_2(const char* path, int flags) {
    return open_with<"__open_2", int(const char*, int)>(AT_FDCWD, path, flags, path, flags);
}

PINMALLOC_WRAPPER int pinmalloc_wrap___open64_2(const char* path, int flags) {
    return open_with<"__open64_2", int(const char*, int)>(AT_FDCWD, path, flags, path, flags);
}

PINMALLOC_WRAPPER int pinmalloc_wrap___openat_2(int folder, const char* path, int flags) {
    return open_with<"__openat_2", int(int, const char*, int)>(folder, path, flags, folder, path,
                                                               flags);
}

PINMALLOC_WRAPPER int pinmalloc_wrap___openat64_2(int folder, const char* path, int flags) {
    return open_with<"__openat64_2", int(int, const char*, int)>(folder, path, flags, folder, path,
                                                                 flags);
}

// libc's second names for open.
PINMALLOC_WRAPPER int pinmalloc_wrap___open(const char* path, int flags, mode_t mode) {
    return open_with<"__open", Open>(AT_FDCWD, path, flags, path, flags, mode);
}

PINMALLOC_WRAPPER int pinmalloc_wrap___open64(const char* path, int flags, mode_t mode) {
    return open_with<"__open64", Open>(AT_FDCWD, path, flags, path, flags, mode);
}

PINMALLOC_WRAPPER int pinmalloc_wrap_creat(const char* path, mode_t mode) {
    return open_with<"creat", Creat>(AT_FDCWD, path, O_TRUNC, path, mode);
}

PINMALLOC_WRAPPER int pinmalloc_wrap_creat64(const char* path, mode_t mode) {
    return open_with<"creat64", Creat>(AT_FDCWD, path, O_TRUNC, path, mode);
}

PINMALLOC_WRAPPER FILE* pinmalloc_wrap_fopen(const char* path, const char* mode) {
    return open_with<"fopen", Fopen>(AT_FDCWD, path, flags_of(mode), path, mode);
}

PINMALLOC_WRAPPER FILE* pinmalloc_wrap_fopen64(const char* path, const char* mode) {
    return open_with<"fopen64", Fopen>(AT_FDCWD, path, flags_of(mode), path, mode);
}

PINMALLOC_WRAPPER FILE* pinmalloc_wrap_setmntent(const char* path, const char* mode) {
    return open_with<"setmntent", Fopen>(AT_FDCWD, path, flags_of(mode), path, mode);
}

PINMALLOC_WRAPPER FILE* pinmalloc_wrap_freopen(const char* path, const char* mode, FILE* stream) {
    return reopen<"freopen">(path, mode, stream);
}

PINMALLOC_WRAPPER FILE* pinmalloc_wrap_freopen64(const char* path, const char* mode, FILE* stream) {
    return reopen<"freopen64">(path, mode, stream);
}

PINMALLOC_WRAPPER int pinmalloc_wrap_shm_open(const char* name, int flags, mode_t mode) {
    char path[sizeof "/dev/shm/" + NAME_MAX] = "";
    if ((flags & O_TRUNC) != 0)
        snprintf(path, sizeof path, "/dev/shm/%s", name + strspn(name, "/"));
    return open_with<"shm_open", int(const char*, int, mode_t)>(AT_FDCWD, path, flags, name, flags,
                                                                mode);
}

// Only libc knows whether this is the semaphore's last user.
PINMALLOC_WRAPPER int pinmalloc_wrap_sem_close(sem_t* semaphore) {
    ReportSet reports;
    if (anyone_watches() && semaphore != SEM_FAILED) {
        report_releases(Call::of(SYS_munmap, semaphore, sizeof *semaphore), reports);
    }
    return elf::next<"sem_close", int(sem_t*)>()(semaphore);
}
