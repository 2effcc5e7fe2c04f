// libc's functions that are one system call each. They forward to libc's own, not to the kernel,
// since that is where neighbours listen.
#include <sys/shm.h>
#include <sys/uio.h>

#include <cstdarg>
#include <utility>

#include "elf/next.h"
#include "hooks/calls/effects.h"
#include "hooks/calls/errors.h"
#include "hooks/calls/funnel.h"

using namespace pinmalloc;
using namespace pinmalloc::hooks;

extern "C" {
extern void* __curbrk;
void* __sbrk(intptr_t increment);
}

namespace {

// The hook on the function `name`, which makes the system call `number` with the same arguments.
template <elf::Name name, long number, typename Function>
struct Hook {
    template <typename Result, typename... Arguments>
    [[gnu::always_inline]] static Result call(Arguments... arguments) {
        void* const known = elf::known_next<name>.load(std::memory_order_relaxed);
        if (known != nullptr && may_skip(Call::of(number, arguments...))) [[likely]] {
            return reinterpret_cast<Function*>(known)(arguments...);
        }
        if (known != nullptr && only_marks(number)) {
            // A tail call: each frame that is open across a system call costs a mispredicted
            // return.
            note_marks_of(arguments...);
            return reinterpret_cast<Function*>(known)(arguments...);
        }
        return attend<Result>(arguments...);
    }

    template <typename... Arguments>
    [[gnu::noinline]] static void note_marks_of(Arguments... arguments) {
        note_marks(Call::of(number, arguments...));
    }

    template <typename Result, typename... Arguments>
    [[gnu::noinline]] static Result attend(Arguments... arguments) {
        const long result = pass(Call::of(number, arguments...), forward<Arguments...>);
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

template <elf::Name name, long number, typename Result = int, typename... Arguments>
[[gnu::always_inline]] inline Result hook(Arguments... arguments) {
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

[[gnu::noinline]] long attend_syscall(long number, long a, long b, long c, long d, long e, long f) {
    const Call call{number, {a, b, c, d, e, f}};
    if (number >= 0 && is_hooked(number) && !may_skip(call))
        return to_libc(pass(call, forward_syscall));
    return elf::next<"syscall", SystemCall>()(number, a, b, c, d, e, f);
}

}  // namespace

extern "C" {

PINMALLOC_EXPORT int munmap(void* address, size_t length) noexcept {
    return hook<"munmap", SYS_munmap>(address, length);
}

PINMALLOC_EXPORT void* mmap(void* address, size_t length, int protection, int flags, int file,
                            off_t offset) noexcept {
    return hook<"mmap", SYS_mmap, void*>(address, length, protection, flags, file, offset);
}

PINMALLOC_EXPORT void* mmap64(void* address, size_t length, int protection, int flags, int file,
                              off64_t offset) noexcept {
    return hook<"mmap64", SYS_mmap, void*>(address, length, protection, flags, file, offset);
}

PINMALLOC_EXPORT void* mremap(void* address, size_t old_length, size_t new_length, int flags,
                              ...) noexcept {
    va_list rest;
    va_start(rest, flags);
    void* target = (flags & ~MREMAP_MAYMOVE) != 0 ? va_arg(rest, void*) : nullptr;
    va_end(rest);
    using Mremap = Hook<"mremap", SYS_mremap, void*(void*, size_t, size_t, int, ...)>;
    return Mremap::call<void*>(address, old_length, new_length, flags, target);
}

PINMALLOC_EXPORT int madvise(void* address, size_t length, int advice) noexcept {
    return hook<"madvise", SYS_madvise>(address, length, advice);
}

PINMALLOC_EXPORT ssize_t process_madvise(int process, const iovec* ranges, size_t count, int advice,
                                         unsigned flags) noexcept {
    return hook<"process_madvise", sys_process_madvise, ssize_t>(process, ranges, count, advice,
                                                                 flags);
}

PINMALLOC_EXPORT int remap_file_pages(void* address, size_t length, int protection,
                                      size_t page_offset, int flags) noexcept {
    return hook<"remap_file_pages", SYS_remap_file_pages>(address, length, protection, page_offset,
                                                          flags);
}

PINMALLOC_EXPORT void* shmat(int segment, const void* address, int flags) noexcept {
    return hook<"shmat", SYS_shmat, void*>(segment, address, flags);
}

PINMALLOC_EXPORT int shmdt(const void* address) noexcept {
    return hook<"shmdt", SYS_shmdt>(address);
}

PINMALLOC_EXPORT int brk(void* end) noexcept {
    const long result = pass(Call::of(SYS_brk, end), forward_brk);
    if (is_error(result)) return to_libc(result);
    return static_cast<Address>(result) < address_of(end) ? to_libc(-ENOMEM) : 0;
}

PINMALLOC_EXPORT void* sbrk(intptr_t increment) noexcept {
    const Call call = Call::of(sys_sbrk, increment);
    auto* const function = elf::next<"sbrk", void*(intptr_t)>();
    if (function != nullptr && may_skip(call)) return function(increment);
    return pointer_to(to_libc(pass(call, forward_sbrk)));
}

PINMALLOC_EXPORT int truncate(const char* path, off_t length) noexcept {
    return hook<"truncate", SYS_truncate>(path, length);
}

PINMALLOC_EXPORT int truncate64(const char* path, off64_t length) noexcept {
    return hook<"truncate64", SYS_truncate>(path, length);
}

PINMALLOC_EXPORT int ftruncate(int file, off_t length) noexcept {
    return hook<"ftruncate", SYS_ftruncate>(file, length);
}

PINMALLOC_EXPORT int ftruncate64(int file, off64_t length) noexcept {
    return hook<"ftruncate64", SYS_ftruncate>(file, length);
}

PINMALLOC_EXPORT int fallocate(int file, int mode, off_t offset, off_t length) {
    return hook<"fallocate", SYS_fallocate>(file, mode, offset, length);
}

PINMALLOC_EXPORT int fallocate64(int file, int mode, off64_t offset, off64_t length) {
    return hook<"fallocate64", SYS_fallocate>(file, mode, offset, length);
}

PINMALLOC_EXPORT int mprotect(void* address, size_t length, int protection) noexcept {
    // It releases nothing, so it can end in a jump: returns are slow right after a system call.
    auto* const function = elf::next<"mprotect", decltype(mprotect)>();
    if (function == nullptr) return hook<"mprotect", SYS_mprotect>(address, length, protection);
    note_protection(address_of(address), length, protection);
    return function(address, length, protection);
}

PINMALLOC_EXPORT int mlock(const void* address, size_t length) noexcept {
    return hook<"mlock", SYS_mlock>(address, length);
}

PINMALLOC_EXPORT int mlock2(const void* address, size_t length, unsigned flags) noexcept {
    return hook<"mlock2", SYS_mlock2>(address, length, flags);
}

PINMALLOC_EXPORT int pkey_mprotect(void* address, size_t length, int protection, int key) noexcept {
    return hook<"pkey_mprotect", SYS_pkey_mprotect>(address, length, protection, key);
}

}  // extern "C"

// Allocators that define sbrk call libc's by this name.
PINMALLOC_WRAPPER void* pinmalloc_wrap___sbrk(intptr_t increment) {
    return hook<"__sbrk", sys_sbrk, void*>(increment);
}

// libc ignores this one advice, and hands any other to the kernel.
PINMALLOC_WRAPPER int pinmalloc_wrap_posix_madvise(void* address, size_t length, int advice) {
    const Call call = Call::of(SYS_madvise, address, length, advice);
    const bool harmless = advice == POSIX_MADV_DONTNEED || may_skip(call);
    return -(harmless ? forward_posix_madvise(call) : pass(call, forward_posix_madvise));
}

// Like libc's, it takes six arguments whether or not they were given.
PINMALLOC_WRAPPER long pinmalloc_wrap_syscall(long number, long a, long b, long c, long d, long e,
                                              long f) {
    void* const known = elf::known_next<"syscall">.load(std::memory_order_relaxed);
    const auto index = static_cast<std::size_t>(number);
    if (known != nullptr && index < pinmalloc_hooked_numbers.size() &&
        !pinmalloc_hooked_numbers[index]) [[likely]] {
        return reinterpret_cast<SystemCall*>(known)(number, a, b, c, d, e, f);
    }
    return attend_syscall(number, a, b, c, d, e, f);
}
