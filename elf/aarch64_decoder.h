// Finds system calls in AArch64 code. Pure, and built on every machine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace pinmalloc::elf::aarch64 {

using Code = std::span<const std::uint32_t>;

inline constexpr std::uint32_t svc = 0xd4000001;

// The index of the first `svc` that `mov x8, #number` leads to with no branch in between; with a
// negative number, of the first of all.
std::optional<std::size_t> find_system_call(Code code, long number);

// The index of the `bl` or `b` that `mov x6, #number` leads to. From glibc 2.41 on, that is how a
// cancellation point hands its system call to __syscall_cancel.
std::optional<std::size_t> find_cancellable_call(Code code, long number);

bool starts_with_jump(Code code);

inline constexpr std::uint32_t with_link = 0x80000000;  // Makes a `b` a `bl`.

// `b`, to `distance` bytes from itself.
constexpr std::uint32_t branch(std::int64_t distance) {
    return 0x14000000 | (static_cast<std::uint32_t>(distance >> 2) & 0x03ffffff);
}

}  // namespace pinmalloc::elf::aarch64
