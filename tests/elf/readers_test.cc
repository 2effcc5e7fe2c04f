// The readers of /proc/self/maps and of machine code.
#include <sys/sysmacros.h>

#include <vector>

#include "base/maps_line.h"
#include "elf/aarch64_decoder.h"
#include "elf/x86_64_decoder.h"
#include "tests/support/test.h"

using namespace pinmalloc;
using namespace pinmalloc::elf;

TEST(a_line_of_maps_is_read) {
    const auto file = parse_maps_line("1000-3000 rw-s 0000a000 fe:01 77      /a b/SYSV (deleted)");
    REQUIRE(file && file->range.begin == 0x1000 && file->range.end == 0x3000 && file->shared);
    REQUIRE(file->offset == 0xa000 && file->device == makedev(0xfe, 1) && file->inode == 77);
    REQUIRE(file->of_file() && !parse_maps_line("1000-3000 rw-p 00000000 00:00 0")->of_file());
    REQUIRE(parse_maps_line("1000-3000 rw-s 00000000 00:01 0   /SYSV00000000 (deleted)")->system_v);
    for (const char* bad : {"", "1000", "3000-1000 rw-p 0 0:0 0", "1000-3000 rw-p 0 0:0 a",
                            "1000-10000000000000000 rw-p 0 0:0 0", "1000-3000 rw 0 0:0 0"}) {
        REQUIRE(!parse_maps_line(bad));
    }
}

TEST(only_x86_instructions_that_can_move_may_lead_to_a_system_call) {
    using Code = std::vector<std::uint8_t>;
    const auto call_after = [](const Code& middle) {
        Code code{0x90, 0xb8, 11, 0, 0, 0};
        for (const std::uint8_t byte : middle) code.push_back(byte);
        for (const std::uint8_t byte : {0x0f, 0x05}) code.push_back(byte);
        const auto match = x86_64::find_system_call(code, 11);
        REQUIRE(!x86_64::find_system_call(code, 12));
        return match && match->anchor == 1 && match->call == code.size() - 2;
    };
    REQUIRE(call_after({}));
    REQUIRE(call_after({0x48, 0x89, 0xee, 0x45, 0x31, 0xc0}));  // mov %rbp,%rsi; xor %r8d,%r8d
    REQUIRE(call_after({0x4c, 0x8b, 0x54, 0x24, 0x18}));        // mov 24(%rsp),%r10
    REQUIRE(!call_after({0x48, 0x8b, 0x35, 0, 0, 0, 0}));       // mov 0(%rip),%rsi
    REQUIRE(!call_after({0x89, 0xd8}));                         // mov %ebx,%eax
    REQUIRE(!call_after({0x74, 0x00}));                         // je
    REQUIRE(!call_after({0x89, 0x37}));                         // mov %esi,(%rdi)
}

TEST(an_aarch64_system_call_is_known_by_its_number) {
    constexpr std::uint32_t nop = 0xd503201f;
    constexpr std::uint32_t munmap_into_x8 = 0xd2801ae8;
    const std::vector<std::uint32_t> code{
        munmap_into_x8, aarch64::branch(8), aarch64::svc, munmap_into_x8, nop, aarch64::svc};
    REQUIRE(aarch64::find_system_call(code, 215) == 5 && !aarch64::find_system_call(code, 222));
    REQUIRE(aarch64::find_system_call(code, -1) == 2);
    REQUIRE(!aarch64::starts_with_jump(code) && aarch64::starts_with_jump({&code[1], 1}));
}

TEST(a_call_of_syscall_cancel_is_known_by_its_last_argument) {
    // push $257; xor %r8d,%r8d; mov $-100,%rdi; call
    std::vector<std::uint8_t> x86{0x68, 1,    1,    0,    0,    0x45, 0x31, 0xc0, 0x48, 0xc7,
                                  0xc7, 0x9c, 0xff, 0xff, 0xff, 0xe8, 0,    0,    0,    0};
    REQUIRE(x86_64::find_cancellable_call(x86, 257) == 15 &&
            !x86_64::find_cancellable_call(x86, 1));
    x86.pop_back();
    REQUIRE(!x86_64::find_cancellable_call(x86, 257));
    const std::vector<std::uint32_t> arm{0xd2800706, 0xd503201f,
                                         aarch64::branch(64) | aarch64::with_link};
    REQUIRE(aarch64::find_cancellable_call(arm, 56) == 2 &&
            !aarch64::find_cancellable_call(arm, 47));
}
