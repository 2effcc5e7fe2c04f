// Machine code, for the decoders of both architectures. A match is where code gets rewritten.
#include <sys/syscall.h>

#include <cstring>
#include <vector>

#include "elf/aarch64_decoder.h"
#include "elf/x86_64_decoder.h"
#include "tests/fuzz/fuzz.h"

using namespace pinmalloc;
using namespace pinmalloc::elf;

namespace {

void check_x86_64(x86_64::Code code, long number) {
    x86_64::starts_with_jump(code);
    if (const std::size_t length = x86_64::movable_length(code)) {
        // An instruction depends on all of its own bytes, and on no others.
        REQUIRE(length <= code.size() && x86_64::movable_length(code.first(length)) == length);
        REQUIRE(x86_64::movable_length(code.first(length - 1)) == 0);
    }
    const std::optional<x86_64::Match> match = x86_64::find_system_call(code, number);
    if (!match) return;
    REQUIRE(match->call + 2 <= code.size() && match->call - match->anchor <= x86_64::longest_lead);
    REQUIRE(code[match->call] == 0x0f && code[match->call + 1] == 0x05);
    std::size_t at = match->anchor + 5;
    while (at < match->call) {
        const std::size_t length = x86_64::movable_length(code.subspan(at));
        REQUIRE(length != 0);
        at += length;
    }
    REQUIRE(at == match->call);
}

void check_aarch64(std::span<const std::uint8_t> bytes, long number) {
    std::vector<std::uint32_t> code(bytes.size() / 4);
    if (!code.empty()) memcpy(code.data(), bytes.data(), code.size() * 4);
    aarch64::starts_with_jump(code);
    const std::optional<std::size_t> index = aarch64::find_system_call(code, number);
    REQUIRE(!index || code.at(*index) == aarch64::svc);
}

}  // namespace

FUZZ_TARGET {
    for (const long number : {-1, SYS_munmap}) {
        check_x86_64(input, number);
        check_aarch64(input, number);
    }
}
