#ifdef __aarch64__
#include <bit>
#include <cstring>

#include "elf/aarch64_decoder.h"
#include "hooks/patch/machine.h"

// pinmalloc_site_entry is called by a stub that has saved x16 and x30. Like `svc`, it changes only
// x0 among the general registers and the flags. The wrappers around it keep nothing in vector ones.
// It returns three instructions further on if it has made the call.
asm(R"(
    .pushsection .text
    .macro begin_function name
    .globl \name
    .type \name, %function
    .p2align 4
\name:
    .cfi_startproc
    hint 34
    .endm

    .macro end_function name
    .cfi_endproc
    .size \name, . - \name
    .endm

    .macro routed name, router
    begin_function \name
    stp x29, x30, [sp, -48]!
    .cfi_def_cfa_offset 48
    .cfi_offset x29, -48
    .cfi_offset x30, -40
    mov x29, sp
    stp x0, x1, [sp, 16]
    str x2, [sp, 32]
    mov x2, x30
    bl \router
    mov x16, x0
    ldp x0, x1, [sp, 16]
    ldr x2, [sp, 32]
    ldp x29, x30, [sp], 48
    .cfi_def_cfa_offset 0
    .cfi_restore x29
    .cfi_restore x30
    br x16
    end_function \name
    .endm

    routed pinmalloc_wrap_dlopen, pinmalloc_route_dlopen
    routed pinmalloc_wrap_dlmopen, pinmalloc_route_dlmopen
    routed pinmalloc_wrap_dlsym, pinmalloc_route_dlsym
    routed pinmalloc_wrap_dlvsym, pinmalloc_route_dlvsym
    routed pinmalloc_wrap_vfork, pinmalloc_route_vfork

    .hidden pinmalloc_call_via
    // A relay that authenticates its return address needs it signed: hint 25 is paciasp.
    begin_function pinmalloc_call_via
    ldr w16, [x0, 4]
    movz w17, 0x23bf
    movk w17, 0xd503, lsl 16
    cmp w16, w17
    b.ne 1f
    hint 25
1:  .cfi_undefined x30
    stp x29, x30, [sp, -16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x29, -16
    mov x29, sp
    mov x30, x0
    mov x16, x1
    mov x0, x2
    mov x1, x3
    br x16
    end_function pinmalloc_call_via

    .hidden pinmalloc_site_entry
    begin_function pinmalloc_site_entry
    .cfi_undefined x30
    lsr x16, x8, 9
    cbnz x16, 1f
    adrp x16, pinmalloc_hooked_numbers
    add x16, x16, :lo12:pinmalloc_hooked_numbers
    ldrb w16, [x16, x8]
    cbnz w16, 2f
1:  ret
2:  stp x29, x30, [sp, -176]!
    mov x29, sp
    stp x8, x0, [sp, 16]
    stp x1, x2, [sp, 32]
    stp x3, x4, [sp, 48]
    stp x5, x6, [sp, 64]
    stp x7, x9, [sp, 80]
    stp x10, x11, [sp, 96]
    stp x12, x13, [sp, 112]
    stp x14, x15, [sp, 128]
    stp x17, x18, [sp, 144]
    mrs x16, nzcv
    str x16, [sp, 160]
    add x0, sp, 16
    bl pinmalloc_on_site
    ldr x16, [sp, 160]
    msr nzcv, x16
    ldr x8, [sp, 16]
    ldp x1, x2, [sp, 32]
    ldp x3, x4, [sp, 48]
    ldp x5, x6, [sp, 64]
    ldp x7, x9, [sp, 80]
    ldp x10, x11, [sp, 96]
    ldp x12, x13, [sp, 112]
    ldp x14, x15, [sp, 128]
    ldp x17, x18, [sp, 144]
    ldp x29, x30, [sp], 176
    add x30, x30, 12
    ret
    end_function pinmalloc_site_entry
    .popsection
)");

extern "C" void pinmalloc_site_entry();

namespace pinmalloc::hooks::machine {
namespace {

constexpr Bytes word = sizeof(std::uint32_t);

elf::aarch64::Code words_of(Range code) {
    return {pointer_to<std::uint32_t>(code.begin), code.size() / word};
}

// hint 40 is chkfeat, which clears the bit if the feature is on.
bool has_guarded_stack() {
    register long features asm("x16") = 1;
    asm volatile("hint 40" : "+r"(features));
    return features == 0;
}

}  // namespace

const bool supported = true;
const Bytes stub_reach = 120_MiB;

// `ldp x29, x30, [sp], 16; ret` ends the _init of nearly every object; with pointer authentication,
// `autiasp` stands between the two. A guarded control stack allows no such return.
Address find_relay(Range code) {
    constexpr std::uint32_t restore = 0xa8c17bfd;
    constexpr std::uint32_t autiasp = 0xd50323bf;
    constexpr std::uint32_t ret = 0xd65f03c0;
    if (has_guarded_stack()) return 0;
    const elf::aarch64::Code words = words_of(code);
    for (std::size_t i = 0; i + 1 < words.size(); ++i) {
        const std::size_t last = i + (words[i + 1] == autiasp ? 2 : 1);
        if (words[i] == restore && last < words.size() && words[last] == ret)
            return address_of(&words[i]);
    }
    return 0;
}

std::optional<Site> find_site(Range code, long number) {
    const auto index = elf::aarch64::find_system_call(words_of(code), number);
    if (!index) return {};
    return Site{code.begin + *index * word, code.begin + *index * word};
}

std::optional<Site> find_cancellable_site(Range code, long number) {
    const auto index = elf::aarch64::find_cancellable_call(words_of(code), number);
    if (!index) return {};
    const Address call = code.begin + *index * word;
    return Site{call, call, call + (static_cast<std::int32_t>(words_of(code)[*index] << 6) >> 4)};
}

bool starts_with_jump(Range code) { return elf::aarch64::starts_with_jump(words_of(code)); }

void write_stub(Site site, Address stub) {
    const auto back_from = [&](Bytes index) {
        return elf::aarch64::branch(
            static_cast<std::int64_t>(site.call + word - (stub + index * word)));
    };
    constexpr std::uint32_t restore = 0xa8c17bf0;  // ldp x16, x30, [sp], 16
    std::array<std::uint32_t, 8> code{
        0xa9bf7bf0,  // stp x16, x30, [sp, -16]!
        0x580000f0,  // ldr x16, entry
        0xd63f0200,  // blr x16
        restore,    elf::aarch64::svc, back_from(5), restore, back_from(7),
    };
    auto entry = reinterpret_cast<Address>(pinmalloc_site_entry);
    if (site.callee != 0) {
        code = {0x58000110, 0xd61f0200};  // ldr x16, entry; br x16
        entry = reinterpret_cast<Address>(pinmalloc_on_cancellable_site);
    }
    mempcpy(mempcpy(pointer_to(stub), code.data(), sizeof code), &entry, sizeof entry);
    __builtin___clear_cache(pointer_to<char>(stub), pointer_to<char>(stub + stub_size));
}

// The architecture allows `svc`, `b` and `bl` to become a branch under a running thread.
bool divert(Site site, Address stub, int protection) {
    std::uint32_t jump = elf::aarch64::branch(static_cast<std::int64_t>(stub - site.patch));
    if (site.callee != 0) jump |= *pointer_to<std::uint32_t>(site.patch) & elf::aarch64::with_link;
    return store_code(site.patch, std::bit_cast<std::array<std::uint8_t, word>>(jump), protection);
}

}  // namespace pinmalloc::hooks::machine
#endif
