// A system call that no hook sees, ours or a neighbour's. Returns -errno on failure, and leaves
// errno alone.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <type_traits>
#include <utility>

#include "base/attributes.h"
#include "base/guards.h"
#include "base/units.h"

namespace pinmalloc {

// Where raw_syscall() has no instruction of its own, it sets this, and our syscall() takes it.
#if defined(__x86_64__) || defined(__aarch64__)
constexpr bool take_raw_call() { return false; }
#else
inline PINMALLOC_THREAD_LOCAL bool next_call_is_raw = false;
inline bool take_raw_call() { return std::exchange(next_call_is_raw, false); }
#endif

inline long raw_syscall(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0,
                        long f = 0) {
#if defined(__x86_64__)
    register long r10 asm("r10") = d;
    register long r8 asm("r8") = e;
    register long r9 asm("r9") = f;
    asm volatile("syscall"
                 : "+a"(number)
                 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                 : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 asm("x8") = number, x0 asm("x0") = a, x1 asm("x1") = b, x2 asm("x2") = c,
                     x3 asm("x3") = d, x4 asm("x4") = e, x5 asm("x5") = f;
    asm volatile("svc 0"
                 : "+r"(x0)
                 : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                 : "memory");
    return x0;
#else
    // Elsewhere libc makes the call, and a neighbour's hook on syscall() does see it.
    const KeepErrno keep_errno;
    long (*volatile const through_libc)(long, ...) =
        syscall;  // libc declares that it reads no flag.
    next_call_is_raw = true;
    const long result = through_libc(number, a, b, c, d, e, f);
    next_call_is_raw = false;
    return result == -1 ? -errno : result;
#endif
}

template <typename T>
long to_word(T value) {
    if constexpr (std::is_pointer_v<T>) return static_cast<long>(address_of(value));
    if constexpr (!std::is_pointer_v<T>) return static_cast<long>(value);
}

template <typename T>
T from_word(long word) {
    if constexpr (std::is_pointer_v<T>) return static_cast<T>(pointer_to(word));
    if constexpr (!std::is_pointer_v<T>) return static_cast<T>(word);
}

template <typename... Arguments>
long kernel(long number, Arguments... arguments) {
    return raw_syscall(number, to_word(arguments)...);
}

constexpr bool is_error(long result) { return result < 0 && result > -4096; }

}  // namespace pinmalloc
