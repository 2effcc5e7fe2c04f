// Finds system calls in x86-64 code. Pure, and built on every machine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace pinmalloc::elf::x86_64 {

using Code = std::span<const std::uint8_t>;

// The length of the instruction that `code` begins with, if it only prepares an argument: it leaves
// rax alone, writes no memory, and does the same at any address. Otherwise 0.
std::size_t movable_length(Code code);

// Offsets of a five-byte instruction, and of the `syscall` that only movable ones part it from.
struct Match {
    std::size_t anchor;
    std::size_t call;
};
inline constexpr std::size_t longest_lead = 40;

// The anchor is `mov $number, %eax`; or with a negative number, syscall()'s load of its last
// argument.
std::optional<Match> find_system_call(Code code, long number);

// The offset of the `call` that `push $number` leads to. From glibc 2.41 on, that is how a
// cancellation point hands its system call to __syscall_cancel.
std::optional<std::size_t> find_cancellable_call(Code code, long number);

bool starts_with_jump(Code code);

}  // namespace pinmalloc::elf::x86_64
