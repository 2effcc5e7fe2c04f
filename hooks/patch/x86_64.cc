#ifdef __x86_64__
#include <cstring>

#include "elf/x86_64_decoder.h"
#include "hooks/patch/machine.h"

// pinmalloc_site_entry is entered by a jump, with the call in its registers and the address of the
// `syscall` instruction in r11. Like that instruction, it changes only rax, rcx and r11 among the
// general registers, and spares the red zone. The wrappers around it keep nothing in vector ones.
asm(R"(
    .pushsection .text
    .macro begin_function name
    .globl \name
    .type \name, @function
    .p2align 4
\name:
    .cfi_startproc
    endbr64
    .endm

    .macro end_function name
    .cfi_endproc
    .size \name, . - \name
    .endm

    .macro routed name, router
    begin_function \name
    sub $24, %rsp
    .cfi_adjust_cfa_offset 24
    mov %rdi, (%rsp)
    mov %rsi, 8(%rsp)
    mov %rdx, 16(%rsp)
    mov 24(%rsp), %rdx
    call \router
    mov (%rsp), %rdi
    mov 8(%rsp), %rsi
    mov 16(%rsp), %rdx
    add $24, %rsp
    .cfi_adjust_cfa_offset -24
    jmp *%rax
    end_function \name
    .endm

    routed pinmalloc_wrap_dlopen, pinmalloc_route_dlopen
    routed pinmalloc_wrap_dlmopen, pinmalloc_route_dlmopen
    routed pinmalloc_wrap_dlsym, pinmalloc_route_dlsym
    routed pinmalloc_wrap_dlvsym, pinmalloc_route_dlvsym
    routed pinmalloc_wrap_vfork, pinmalloc_route_vfork

    .hidden pinmalloc_call_via
    begin_function pinmalloc_call_via
    mov %rdi, %r11
    mov %rsi, %rax
    mov %rdx, %rdi
    mov %rcx, %rsi
    sub $8, %rsp
    .cfi_adjust_cfa_offset 8
    notrack jmp *%r11
    end_function pinmalloc_call_via

    .hidden pinmalloc_site_entry
    begin_function pinmalloc_site_entry
    .cfi_def_cfa %rsp, 0
    .cfi_register %rip, %r11
    cmp $512, %rax
    jae 1f
    lea pinmalloc_hooked_numbers(%rip), %rcx
    cmpb $0, (%rcx, %rax)
    jne 2f
1:  notrack jmp *%r11
2:  add $2, %r11
    lea -128(%rsp), %rsp
    .cfi_adjust_cfa_offset 128
    push %r11
    push %rbp
    mov %rsp, %rbp
    .cfi_def_cfa %rbp, 144
    .cfi_offset %rip, -136
    .cfi_offset %rbp, -144
    .irp saved, r9, r8, r10, rdx, rsi, rdi, rax
    push %\saved
    .endr
    mov %rsp, %rdi
    and $-16, %rsp
    call pinmalloc_on_site
    lea -48(%rbp), %rsp
    .irp saved, rdi, rsi, rdx, r10, r8, r9, rbp, r11
    pop %\saved
    .endr
    lea 128(%rsp), %rsp
    .cfi_def_cfa %rsp, 0
    .cfi_register %rip, %r11
    .cfi_restore %rbp
    notrack jmp *%r11
    end_function pinmalloc_site_entry
    .popsection
)");

extern "C" void pinmalloc_site_entry();

namespace pinmalloc::hooks::machine {
namespace {

constexpr Bytes jump_size = 5;
constexpr Bytes cache_line = 64;

elf::x86_64::Code bytes_of(Range code) {
    return {pointer_to<std::uint8_t>(code.begin), code.size()};
}

}  // namespace

const bool supported = true;
const Bytes stub_reach = 1_GiB;

// `call *%rax; add $8, %rsp; ret` ends the _init of nearly every object. As it holds a real call,
// a shadow stack has no objection.
Address find_relay(Range code) {
    static constexpr std::array<std::uint8_t, 7> relay{0xff, 0xd0, 0x48, 0x83, 0xc4, 0x08, 0xc3};
    return address_of(memmem(code.pointer(), code.size(), relay.data(), relay.size()));
}

std::optional<Site> find_site(Range code, long number) {
    const auto match = elf::x86_64::find_system_call(bytes_of(code), number);
    if (!match) return {};
    return Site{code.begin + match->anchor, code.begin + match->call};
}

std::optional<Site> find_cancellable_site(Range code, long number) {
    const auto offset = elf::x86_64::find_cancellable_call(bytes_of(code), number);
    if (!offset) return {};
    const Address call = code.begin + *offset;
    std::int32_t distance = 0;
    std::memcpy(&distance, pointer_to(call + 1), sizeof distance);
    return Site{call, call, call + jump_size + distance};
}

bool starts_with_jump(Range code) { return elf::x86_64::starts_with_jump(bytes_of(code)); }

void write_stub(Site site, Address stub) {
    static_assert(elf::x86_64::longest_lead + 24 <= stub_size);
    const Address entry = site.callee != 0
                              ? reinterpret_cast<Address>(pinmalloc_on_cancellable_site)
                              : reinterpret_cast<Address>(pinmalloc_site_entry);
    void* out = mempcpy(pointer_to(stub), pointer_to(site.patch), site.call - site.patch);
    out = mempcpy(out, "\x49\xbb", 2);  // movabs $call, %r11
    out = mempcpy(out, &site.call, sizeof site.call);
    out = mempcpy(out, "\xff\x25\0\0\0\0", 6);  // jmp *entry
    mempcpy(out, &entry, sizeof entry);
}

// The jump replaces exactly one instruction, so no thread can be in the middle of it. Five bytes
// cannot be stored at once, so threads that arrive meanwhile spin on a jump to itself.
bool divert(Site site, Address stub, int protection) {
    static constexpr std::array<std::uint8_t, 2> spin{0xeb, 0xfe};
    std::array<std::uint8_t, jump_size> jump{
        static_cast<std::uint8_t>(site.callee != 0 ? 0xe8 : 0xe9)};
    const auto distance = static_cast<std::int32_t>(stub - (site.patch + jump_size));
    std::memcpy(&jump[1], &distance, sizeof distance);
    // Nor can two bytes, across the end of a cache line.
    if (site.patch % cache_line == cache_line - 1)
        return replace_code(site.patch, jump, protection);
    if (!store_code(site.patch, spin, protection)) return false;
    // Now there is no way back. What has worked once can only be short of memory for a moment.
    while (!store_code(site.patch + 2, std::span(jump).subspan(2), protection))
        kernel(SYS_sched_yield);
    while (!store_code(site.patch, std::span(jump).first(2), protection)) kernel(SYS_sched_yield);
    return true;
}

}  // namespace pinmalloc::hooks::machine
#endif
