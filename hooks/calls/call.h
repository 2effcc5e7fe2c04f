// A hooked call, in the kernel's terms, whichever mechanism caught it.
#pragma once

#include <sys/syscall.h>

#include <array>

#include "base/raw_syscall.h"
#include "base/units.h"

namespace pinmalloc::hooks {

static_assert(sizeof(long) == 8, "pinmalloc needs a 64-bit machine");

// The numbers that some architectures or older headers lack. The kernel has no negative one.
inline constexpr long sys_sbrk = -2;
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

// The calls that change the address space: those that UCX's interface has events for.
constexpr bool is_memory_call(long number) {
    switch (number) {
        case SYS_mmap:
        case SYS_munmap:
        case SYS_mremap:
        case SYS_madvise:
        case SYS_shmat:
        case SYS_shmdt:
        case SYS_brk:
        case sys_sbrk: return true;
        default: return false;
    }
}

constexpr bool only_marks(long number) {
    return number == SYS_mprotect || number == SYS_pkey_mprotect || number == SYS_mlock ||
           number == SYS_mlock2;
}

// Every call that can release pages or mark them.
constexpr bool is_hooked(long number) {
    switch (number) {
        case sys_process_madvise:
        case SYS_remap_file_pages:
        case SYS_truncate:
        case SYS_ftruncate:
        case SYS_fallocate:
        case sys_open:
        case sys_creat:
        case SYS_openat:
        case sys_openat2: return true;
        default: return is_memory_call(number) || only_marks(number);
    }
}

// is_hooked() as a table, for syscall(), where every other call must pass at once.
extern "C" [[gnu::visibility("hidden")]] const std::array<bool, 512> pinmalloc_hooked_numbers;

}  // namespace pinmalloc::hooks
