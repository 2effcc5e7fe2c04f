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

// The first instruction for which `is_end` holds, and which a movz of `number` into the register
// `holder` leads to with no branch in between.
std::optional<std::size_t> find_after_number(Code code, long number, unsigned holder,
                                             bool (*is_end)(std::uint32_t)) {
    bool wanted = false;
    for (std::size_t index = 0; index < code.size(); ++index) {
        const std::uint32_t instruction = code[index];
        if (is_end(instruction) && (wanted || number < 0)) return index;
        if (may_branch(instruction)) wanted = false;
        if ((instruction & 0x7fe0001f) == (0x52800000 | holder))
            wanted = (instruction >> 5 & 0xffff) == number;
    }
    return {};
}

}  // namespace

std::optional<std::size_t> find_system_call(Code code, long number) {
    return find_after_number(code, number, 8, [](std::uint32_t each) { return each == svc; });
}

std::optional<std::size_t> find_cancellable_call(Code code, long number) {
    return find_after_number(code, number, 6,
                             [](std::uint32_t each) { return is_jump(each & ~with_link); });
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
