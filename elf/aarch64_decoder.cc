#include "elf/aarch64_decoder.h"

namespace pinmalloc::elf::aarch64 {
namespace {

bool is_jump(std::uint32_t instruction) { return (instruction & 0xfc000000) == branch(0); }
bool is_indirect_jump(std::uint32_t instruction) {
    return (instruction & 0xfffffc1f) == 0xd61f0000;
}
bool is_hint(std::uint32_t instruction) { return (instruction & 0xfffff01f) == 0xd503201f; }

// The group of branches, exceptions and system instructions.
bool may_branch(std::uint32_t instruction) {
    return (instruction & 0x1c000000) == 0x14000000 && !is_hint(instruction);
}

// movz into x8 or w8.
bool sets_number(std::uint32_t instruction) { return (instruction & 0x7fe0001f) == 0x52800008; }

}  // namespace

std::optional<std::size_t> find_system_call(Code code, long number) {
    bool wanted = false;
    for (std::size_t index = 0; index < code.size(); ++index) {
        const std::uint32_t instruction = code[index];
        if (instruction == svc && (wanted || number < 0)) return index;
        if (may_branch(instruction)) wanted = false;
        if (sets_number(instruction)) wanted = (instruction >> 5 & 0xffff) == number;
    }
    return {};
}

// Neighbours load the address with up to four instructions.
bool starts_with_jump(Code code) {
    for (std::size_t index = 0; index < code.size() && index < 6; ++index) {
        if (may_branch(code[index])) {
            return is_indirect_jump(code[index]) || (index == 0 && is_jump(code[index]));
        }
    }
    return false;
}

}  // namespace pinmalloc::elf::aarch64
