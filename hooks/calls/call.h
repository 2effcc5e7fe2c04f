// A hooked call, in the kernel's terms, whichever mechanism caught it.
#pragma once

#include <sys/syscall.h>

#include <array>

#include "base/raw_syscall.h"
#include "base/units.h"

namespace pinmalloc::hooks {

static_assert(sizeof(long) == 8, "pinmalloc needs a 64-bit machine");

// The numbers that some architectures or older headers lack. The kernel has no negative one.
inline constexpr long any_call = -1;  // syscall() takes its number from its caller.
inline constexpr long no_call = -5;
inline constexpr long sys_sbrk = -2;
inline constexpr long sys_io_uring_setup = 425;
inline constexpr long sys_openat2 = 437;
inline constexpr long sys_process_madvise = 440;
#ifdef SYS_open
inline constexpr long sys_open = SYS_open;
inline constexpr long sys_creat = SYS_creat;
#else
inline constexpr long sys_open = -3;
inline constexpr long sys_creat = -4;
#endif

// Its result is the kernel's too: -errno on failure, and the break as it now stands for brk. That
// of sbrk is the old break.
struct Call {
    long number;
    std::array<long, 6> arguments;

    template <typename... Arguments>
    static Call of(long number, Arguments... arguments) {
        return {number, {to_word(arguments)...}};
    }

    template <typename T>
    T get(std::size_t index) const {
        return from_word<T>(arguments[index]);
    }
};

// Straight to the kernel, past every hook.
inline long call_kernel(const Call& call) {
    const auto& [a, b, c, d, e, f] = call.arguments;
    return raw_syscall(call.number, a, b, c, d, e, f);
}

// Between libc's way to fail, with -1 and errno, and the kernel's.
template <typename CallLibc>
long to_kernel(CallLibc call_libc) {
    const KeepErrno keep_errno;
    const long result = to_word(call_libc());
    return result == -1 ? -errno : result;
}

inline long to_libc(long result) {
    if (!is_error(result)) return result;
    errno = static_cast<int>(-result);
    return -1;
}

// The calls that change the address space: those that UCX's interface has events for.
constexpr bool is_memory_call(long number) {
    return number == SYS_mmap || number == SYS_munmap || number == SYS_mremap ||
           number == SYS_madvise || number == SYS_shmat || number == SYS_shmdt ||
           number == SYS_brk || number == sys_sbrk;
}

constexpr bool changes_mappings(long number) {
    return (is_memory_call(number) && number != SYS_madvise) || number == SYS_remap_file_pages;
}

constexpr bool only_marks(long number) {
    return number == SYS_mprotect || number == SYS_pkey_mprotect || number == SYS_mlock ||
           number == SYS_mlock2 || number == SYS_munlock || number == SYS_mbind ||
           number == SYS_set_mempolicy;
}

}  // namespace pinmalloc::hooks
