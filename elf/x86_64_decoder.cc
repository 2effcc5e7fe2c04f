#include "elf/x86_64_decoder.h"

#include <algorithm>
#include <array>
#include <initializer_list>

namespace pinmalloc::elf::x86_64 {
namespace {

bool starts_with(Code code, std::initializer_list<std::uint8_t> bytes) {
    return code.size() >= bytes.size() && std::equal(bytes.begin(), bytes.end(), code.begin());
}

// The length of a ModRM byte with what follows it; 0 if the operand depends on the address.
std::size_t operand_length(Code code) {
    const unsigned mode = code[0] >> 6;
    const unsigned base = code[0] & 7;
    if (mode == 3) return 1;
    if (mode == 0 && base == 5) return 0;
    const bool indexed = base == 4;
    if (indexed && code.size() < 2) return 0;
    const bool absolute = indexed && mode == 0 && (code[1] & 7) == 5;
    return (indexed ? 2 : 1) + (mode == 1 ? 1 : 0) + (mode == 2 || absolute ? 4 : 0);
}

// `code` begins after any REX prefix, and is not empty.
std::size_t length_after_prefix(Code code, unsigned rex) {
    const unsigned opcode = code[0];
    if ((opcode & 0xf8) == 0xb8) {  // mov $immediate, register
        if (opcode == 0xb8 && (rex & 1) == 0) return 0;
        return (rex & 8) != 0 ? 9 : 5;
    }
    if (code.size() < 2) return 0;
    if (opcode == 0xc7 && (code[1] & 0xf8) == 0xc0) {  // The same, with the sign extended.
        return code[1] == 0xc0 && (rex & 1) == 0 ? 0 : 6;
    }
    const bool loads = opcode == 0x8b || opcode == 0x8d || opcode == 0x63;      // mov, lea, movslq
    const bool copies = (opcode == 0x89 || opcode == 0x31) && code[1] >= 0xc0;  // mov, xor
    const unsigned target =
        loads ? (code[1] >> 3 & 7) | (rex & 4) << 1 : (code[1] & 7) | (rex & 1) << 3;
    if (!(loads || copies) || target == 0) return 0;
    const std::size_t operand = operand_length(code.subspan(1));
    return operand != 0 ? 1 + operand : 0;
}

}  // namespace

std::size_t movable_length(Code code) {
    const std::size_t prefix = !code.empty() && (code[0] & 0xf0) == 0x40 ? 1 : 0;
    if (code.size() <= prefix) return 0;
    const std::size_t rest = length_after_prefix(code.subspan(prefix), prefix != 0 ? code[0] : 0);
    return rest != 0 && prefix + rest <= code.size() ? prefix + rest : 0;
}

std::optional<Match> find_system_call(Code code, long number) {
    using Anchor = std::array<std::uint8_t, 5>;
    const Anchor anchor = number < 0 ? Anchor{0x4c, 0x8b, 0x4c, 0x24, 0x08}
                                     : Anchor{0xb8, static_cast<std::uint8_t>(number),
                                              static_cast<std::uint8_t>(number >> 8), 0, 0};
    for (auto at = code.begin();; ++at) {
        at = std::search(at, code.end(), anchor.begin(), anchor.end());
        if (at == code.end()) return {};
        const std::size_t start = at - code.begin();
        std::size_t call = start + anchor.size();
        while (const std::size_t length = movable_length(code.subspan(call))) {
            if (call + length - start > longest_lead) break;
            call += length;
        }
        if (starts_with(code.subspan(call), {0x0f, 0x05})) return Match{start, call};
    }
}

std::optional<std::size_t> find_cancellable_call(Code code, long number) {
    const auto low = static_cast<std::uint8_t>(number);
    const auto high = static_cast<std::uint8_t>(number >> 8);
    for (std::size_t start = 0; start < code.size(); ++start) {
        const Code rest = code.subspan(start);
        if (!(number < 128 ? starts_with(rest, {0x6a, low})
                           : starts_with(rest, {0x68, low, high, 0, 0})))
            continue;
        std::size_t call = start + (number < 128 ? 2 : 5);
        while (const std::size_t length = movable_length(code.subspan(call))) call += length;
        if (call + 5 <= code.size() && code[call] == 0xe8) return call;
    }
    return {};
}

bool starts_with_jump(Code code) {
    if (starts_with(code, {0xf3, 0x0f, 0x1e, 0xfa})) code = code.subspan(4);  // endbr64
    if (starts_with(code, {0xe9}) || starts_with(code, {0xff, 0x25})) return true;
    if (code.size() < 10) return false;
    // movabs into rax or r11, and a jump through it.
    return (starts_with(code, {0x48, 0xb8}) && starts_with(code.subspan(10), {0xff, 0xe0})) ||
           (starts_with(code, {0x49, 0xbb}) && starts_with(code.subspan(10), {0x41, 0xff, 0xe3}));
}

}  // namespace pinmalloc::elf::x86_64
