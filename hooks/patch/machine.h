// What the hooks need from the processor. Each file beside this one supplies it for one of them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/units.h"
#include "hooks/calls/call.h"

namespace pinmalloc::hooks::machine {

// If false, nothing else here does anything, and only interposition works.
extern const bool supported;

// ---- The loader's functions, whose answer depends on the address that they return to ----

using LoaderFunction = void*(const void* first, const void* second);

// Each jumps, with the caller's arguments and return address, to the function that its router
// picks.
extern "C" {
LoaderFunction pinmalloc_wrap_dlopen, pinmalloc_wrap_dlsym;
void* pinmalloc_route_dlopen(const char* file, int flags, const void* caller);
void* pinmalloc_route_dlmopen(long name_space, const char* file, const void* caller);
void* pinmalloc_route_dlsym(void* handle, const char* name, const void* caller);
void* pinmalloc_route_dlvsym(void* handle, const char* name, const void* caller);
void* pinmalloc_route_vfork();
}

// A few instructions in `code` through which call_via() can return; 0 if there are none.
Address find_relay(Range code);

// Calls `function` so that it takes the object which holds `relay` for its caller.
extern "C" void* pinmalloc_call_via(Address relay, void* function, long first, long second);

// ---- Patches of code ----

// A system call instruction, and the instruction that a jump to its stub replaces.
struct Site {
    Address patch;
    Address call;
    // From glibc 2.41 on, a cancellation point has a call of __syscall_cancel instead. This is
    // where it leads.
    Address callee = 0;
};

// The first unpatched site in `code` that makes this call. A pure function of the bytes.
std::optional<Site> find_site(Range code, long number);

std::optional<Site> find_cancellable_site(Range code, long number);

// Whether `code` begins with the kind of jump that a neighbour puts over a function.
bool starts_with_jump(Range code);

// How far from its site a stub may lie, and its greatest size.
extern const Bytes stub_reach;
inline constexpr Bytes stub_size = 96;

// The stub sends hooked calls to pinmalloc_on_site(), and makes the others where they stood.
void write_stub(Site site, Address stub);
extern "C" long pinmalloc_on_site(const Call* call);
// That of a site with a callee jumps here, with the arguments of __syscall_cancel.
extern "C" long pinmalloc_on_cancellable_site(long a, long b, long c, long d, long e, long f,
                                              long number);

// Makes the site jump to its stub, while other threads may be running it. Its page is left with
// `protection`.
[[nodiscard]] bool divert(Site site, Address stub, int protection);

// For divert(): one store, which every thread will execute from then on.
[[nodiscard]] bool store_code(Address address, std::span<const std::uint8_t> bytes, int protection);

// The same for bytes that no one store can reach: it swaps their pages for changed copies.
[[nodiscard]] bool replace_code(Address address, std::span<const std::uint8_t> bytes,
                                int protection);

}  // namespace pinmalloc::hooks::machine
