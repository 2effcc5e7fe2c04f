// libc's functions that are one system call each. They forward to libc's own, not to the kernel,
// since that is where neighbours listen.
#include <sys/shm.h>
#include <sys/uio.h>

#include <cstdarg>
#include <utility>

#include "dispatch/participants.h"
#include "elf/next.h"
#include "elf/signature.h"
#include "hooks/calls/effects.h"
#include "hooks/calls/entry.h"
#include "hooks/calls/functions.h"
#include "hooks/interpose/monitors.h"
#include "hooks/interpose/threads.h"

// Newer glibcs declare that mlock never reads its range. GCC takes that range to be uninitialized,
// and warns where the pointer is passed on.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

using namespace pinmalloc;
using namespace pinmalloc::hooks;

extern "C" {
extern void* __curbrk;
void* __sbrk(intptr_t increment);
ssize_t process_madvise(int, const iovec*, size_t, int, unsigned) noexcept;  // New in glibc 2.36.
}

namespace {

// Such an mmap releases nothing.
constexpr bool is_plain_mapping(int flags) {
    return (flags & (MAP_TYPE | MAP_ANONYMOUS | MAP_FIXED)) == (MAP_PRIVATE | MAP_ANONYMOUS);
}

// The hook on the function `name`, which makes the system call `number` with the same arguments.
template <elf::Name name, long number, typename Function>
struct Hook {
    template <typename Result, typename... Arguments>
    [[gnu::always_inline]] static Result call(Arguments... arguments) {
        const Call made = Call::of(number, arguments...);
        Function* const next = elf::next<name, Function>();
        if (next == nullptr) return handle_slowly<Result>(arguments...);
        if (may_skip(made)) return next(arguments...);
        if (only_marks(number)) {
            // A tail call: each frame that is open across a system call costs a mispredicted
            // return.
            note_marks_of(arguments...);
            return next(arguments...);
        }
        if (interceptor.load(std::memory_order_relaxed) != nullptr)
            return handle_slowly<Result>(arguments...);
        // Never by two roads, or a call that is made again would pass for its own forwarding.
        if constexpr (number == SYS_munmap) return handle_unmap(arguments..., next);
        if constexpr (number == SYS_madvise) {
            if (made.get<int>(2) == MADV_DONTNEED) return handle_discard(arguments..., next);
        }
        if constexpr (number == SYS_mmap) {
            if (is_plain_mapping(made.get<int>(3))) return handle_plain_map(arguments..., next);
        }
        return handle_slowly<Result>(arguments...);
    }

    template <typename... Arguments>
    [[gnu::noinline]] static void note_marks_of(Arguments... arguments) {
        note_marks(Call::of(number, arguments...));
    }

    template <typename Result, typename... Arguments>
    [[gnu::noinline]] static Result handle_slowly(Arguments... arguments) {
        const long result = handle(Call::of(number, arguments...), forward<Arguments...>);
        return from_word<Result>(to_libc(result));
    }

    template <typename... Arguments>
    static long forward(const Call& call) {
        Function* const function = elf::next<name, Function>();
        if (function == nullptr) return call_kernel(call);
        return [&]<std::size_t... index>(std::index_sequence<index...>) {
            return to_kernel([&] { return function(call.get<Arguments>(index)...); });
        }
        (std::index_sequence_for<Arguments...>());
    }
};

template <long number>
struct Number {};

template <elf::Name name, typename Result, long number, typename... Arguments>
[[gnu::always_inline]] inline Result hook(Number<number> /*number*/, Arguments... arguments) {
    return Hook<name, number, Result(Arguments...)>::template call<Result>(arguments...);
}

long forward_brk(const Call& call) {
    auto* const function = elf::next<"brk", int(void*)>();
    if (function == nullptr) return to_word(__curbrk = pointer_to(call_kernel(call)));
    const KeepErrno keep_errno;
    function(call.get<void*>(0));
    return to_word(__curbrk);
}

long forward_sbrk(const Call& call) {
    auto* const function = elf::next<"sbrk", void*(intptr_t)>();
    return to_kernel([&] { return (function != nullptr ? function : __sbrk)(call.arguments[0]); });
}

long forward_posix_madvise(const Call& call) {
    auto* const function = elf::next<"posix_madvise", int(void*, size_t, int)>();
    return -function(call.get<void*>(0), call.get<size_t>(1), call.get<int>(2));
}

using SystemCall = long(long, ...);

long forward_syscall(const Call& call) {
    const auto& all = call.arguments;
    return to_kernel([&] {
        return elf::next<"syscall", SystemCall>()(call.number, all[0], all[1], all[2], all[3],
                                                  all[4], all[5]);
    });
}

bool is_hooked(std::size_t number) {
    return number < pinmalloc_hooked_numbers.size() && pinmalloc_hooked_numbers[number];
}

[[gnu::noinline]] long handle_syscall(Call call, const void* caller) {
    const long number = call.number;
    if (number == SYS_userfaultfd) {
        const long result = forward_syscall(call);
        if (result >= 0) note_userfaultfd(static_cast<int>(result), caller);
        return to_libc(result);
    }
    if (number == SYS_prctl || number == SYS_seccomp || number == sys_io_uring_setup) {
        note_events(call);
        return to_libc(forward_syscall(call));
    }
    if (number == SYS_exit) {  // A thread that libc has not made may have no errno.
        if (anyone_subscribed()) report_own_stack();
        for_each_participant([](Participant& each) { each.before_raw_exit(); });
        return elf::next<"syscall", SystemCall>()(number, call.arguments[0]);
    }
    const bool skips = !is_hooked(number) || may_skip(call);
    return to_libc(skips ? forward_syscall(call) : handle(call, forward_syscall));
}

}  // namespace

#define FUNCTION(name, sees, number, patch, definition, ...) definition(name, number, __VA_ARGS__)
#define PLAIN(name, number, arity)                                                       \
    INTERPOSER(name, arity) {                                                            \
        return hook<#name, SIGNATURE(name)::Result>(Number<number>() ARGUMENTS_##arity); \
    }
#define WRITTEN(...)
#define WRAPPER(...)
#define NONE(...)
#include "hooks/calls/functions.def"

extern "C" {

PINMALLOC_EXPORT void* mremap(void* address, size_t old_length, size_t new_length, int flags,
                              ...) noexcept {
    va_list rest;
    va_start(rest, flags);
    void* target = (flags & ~MREMAP_MAYMOVE) != 0 ? va_arg(rest, void*) : nullptr;
    va_end(rest);
    using Mremap = Hook<"mremap", SYS_mremap, void*(void*, size_t, size_t, int, ...)>;
    return Mremap::call<void*>(address, old_length, new_length, flags, target);
}

PINMALLOC_EXPORT int ioctl(int file, unsigned long request, ...) noexcept {
    va_list rest;
    va_start(rest, request);
    void* argument = va_arg(rest, void*);
    va_end(rest);
    return Hook<"ioctl", SYS_ioctl, int(int, unsigned long, ...)>::call<int>(file, request,
                                                                             argument);
}

PINMALLOC_EXPORT int brk(void* end) noexcept {
    const long result = handle(Call::of(SYS_brk, end), forward_brk);
    if (is_error(result)) return to_libc(result);
    return static_cast<Address>(result) < address_of(end) ? to_libc(-ENOMEM) : 0;
}

PINMALLOC_EXPORT void* sbrk(intptr_t increment) noexcept {
    const Call call = Call::of(sys_sbrk, increment);
    auto* const function = elf::next<"sbrk", void*(intptr_t)>();
    if (function != nullptr && may_skip(call)) return function(increment);
    return pointer_to(to_libc(handle(call, forward_sbrk)));
}

PINMALLOC_EXPORT int mprotect(void* address, size_t length, int protection) noexcept {
    // It releases nothing, so it can end in a jump: returns are slow right after a system call.
    auto* const function = elf::next<"mprotect", decltype(mprotect)>();
    if (function == nullptr)
        return hook<"mprotect", int>(Number<SYS_mprotect>(), address, length, protection);
    note_protection(address_of(address), length, protection);
    return function(address, length, protection);
}

}  // extern "C"

// Allocators that define sbrk call libc's by this name.
PINMALLOC_WRAPPER void* pinmalloc_wrap___sbrk(intptr_t increment) {
    return hook<"__sbrk", void*>(Number<sys_sbrk>(), increment);
}

// New in glibc 2.43. `how` is an open_how.
PINMALLOC_WRAPPER int pinmalloc_wrap_openat2(int folder, const char* path, const void* how,
                                             size_t size) {
    return hook<"openat2", int>(Number<sys_openat2>(), folder, path, how, size);
}

// libc ignores this one advice, and hands any other to the kernel.
PINMALLOC_WRAPPER int pinmalloc_wrap_posix_madvise(void* address, size_t length, int advice) {
    const Call call = Call::of(SYS_madvise, address, length, advice);
    const bool harmless = advice == POSIX_MADV_DONTNEED || may_skip(call);
    return -(harmless ? forward_posix_madvise(call) : handle(call, forward_posix_madvise));
}

// Like libc's, it takes six arguments whether or not they were given.
PINMALLOC_WRAPPER long pinmalloc_wrap_syscall(long number, long a, long b, long c, long d, long e,
                                              long f) {
    if (take_raw_call()) return to_libc(forward_syscall({number, {a, b, c, d, e, f}}));
    void* const known = elf::known_next<"syscall">.load(std::memory_order_relaxed);
    if (known != nullptr && !is_hooked(number)) [[likely]] {
        return reinterpret_cast<SystemCall*>(known)(number, a, b, c, d, e, f);
    }
    return handle_syscall({number, {a, b, c, d, e, f}}, __builtin_return_address(0));
}
