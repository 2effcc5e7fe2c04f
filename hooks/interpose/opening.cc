// libc's functions that can truncate a file as they open it, or unmap one as they close it.
#include <fcntl.h>
#include <semaphore.h>

#include <climits>
#include <cstdio>
#include <cstring>

#include "elf/next.h"
#include "hooks/calls/effects.h"

using namespace pinmalloc;
using namespace pinmalloc::hooks;

namespace {

// Calls `function`, which opens `path` with `flags`.
template <typename Function, typename... Arguments>
[[gnu::noinline]] auto report_and_open(int folder, const char* path, int flags, Function* function,
                                       Arguments... arguments) {
    Reports reports;
    report_releases(Call::of(SYS_openat, folder, path, flags), {}, reports);
    return function(arguments...);
}

template <elf::Name name, typename Function, typename... Arguments>
auto open_with(int folder, const char* path, int flags, Arguments... arguments) {
    Function* const function = elf::next<name, Function>();
    if ((flags & O_TRUNC) == 0) [[likely]]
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
    Reports reports;
    if (flags_of(mode) == (O_TRUNC | O_CREAT)) {
        reports.add_truncation(
            path != nullptr ? FileName{AT_FDCWD, path} : FileName{fileno(stream)}, 0);
    }
    return elf::next<name, FILE*(const char*, const char*, FILE*)>()(path, mode, stream);
}

}  // namespace

// libc has each of these under several names. `mode` is there only if the flags call for it;
// otherwise its register's value is passed on unread.
// clang-format off
#define OPEN(name) PINMALLOC_WRAPPER int pinmalloc_wrap_##name(const char* path, int flags, mode_t mode) { \
    return open_with<#name, Open>(AT_FDCWD, path, flags, path, flags, mode); }
#define OPENAT(name) PINMALLOC_WRAPPER int pinmalloc_wrap_##name(int at, const char* path, int flags, mode_t mode) { \
    return open_with<#name, OpenAt>(at, path, flags, at, path, flags, mode); }
#define CREAT(name) PINMALLOC_WRAPPER int pinmalloc_wrap_##name(const char* path, mode_t mode) { \
    return open_with<#name, Creat>(AT_FDCWD, path, O_TRUNC, path, mode); }
#define FOPEN(name) PINMALLOC_WRAPPER FILE* pinmalloc_wrap_##name(const char* path, const char* mode) { \
    return open_with<#name, Fopen>(AT_FDCWD, path, flags_of(mode), path, mode); }
#define FREOPEN(name) PINMALLOC_WRAPPER FILE* pinmalloc_wrap_##name(const char* path, const char* mode, FILE* stream) { \
    return reopen<#name>(path, mode, stream); }

// The names that end in _2 are what _FORTIFY_SOURCE calls where there is no mode.
OPEN(open) OPEN(open64) OPEN(__open) OPEN(__open64) OPEN(__open_2) OPEN(__open64_2)
OPENAT(openat) OPENAT(openat64) OPENAT(__openat_2) OPENAT(__openat64_2)
CREAT(creat) CREAT(creat64)
FOPEN(fopen) FOPEN(fopen64) FOPEN(setmntent)
FREOPEN(freopen) FREOPEN(freopen64)
    // clang-format on

    PINMALLOC_WRAPPER int pinmalloc_wrap_shm_open(const char* name, int flags, mode_t mode) {
    char path[sizeof "/dev/shm/" + NAME_MAX] = "";
    if ((flags & O_TRUNC) != 0)
        snprintf(path, sizeof path, "/dev/shm/%s", name + strspn(name, "/"));
    return open_with<"shm_open", int(const char*, int, mode_t)>(AT_FDCWD, path, flags, name, flags,
                                                                mode);
}

// Only libc knows whether this is the semaphore's last user.
PINMALLOC_WRAPPER int pinmalloc_wrap_sem_close(sem_t* semaphore) {
    Reports reports;
    if (anyone_watches() && semaphore != SEM_FAILED) {
        reports.add(Range::at(semaphore, sizeof *semaphore).whole_pages());
    }
    return elf::next<"sem_close", int(sem_t*)>()(semaphore);
}
