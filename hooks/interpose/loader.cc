// dlopen, dlmopen, dlsym and dlvsym. What they find depends on who calls, so nearly every call
// jumps straight on to libc. The few that need more are made through a relay in the caller's own
// code.
#include <dlfcn.h>

#include <cstring>

#include "base/guards.h"
#include "elf/image.h"
#include "elf/next.h"
#include "hooks/calls/functions.h"
#include "hooks/calls/host.h"
#include "hooks/interpose/neighbours.h"
#include "hooks/interpose/one_allocator.h"
#include "hooks/interpose/unloading.h"
#include "hooks/patch/machine.h"
#include "hooks/patch/patcher.h"
#include "hooks/relocate/redirect.h"

namespace pinmalloc::hooks {
namespace {

// 0 if the caller has none. The loader takes code outside any object for the main program's.
Address relay_for(const void* caller) {
    // Searching reads the code into memory, so a big library is searched only this far.
    constexpr Bytes longest_search = 16_KiB;
    std::optional<elf::Image> image = elf::image_at(caller);
    if (!image) elf::for_each_image([&](const elf::Image& each) { image = image.value_or(each); });
    const Address init = image->object().init_function();
    Address relay = 0;
    image->for_each_segment(PF_X, [&](Range code) {
        for (const Address start : {init, code.begin}) {
            if (relay != 0 || !code.contains(start)) continue;
            relay = machine::find_relay({start, std::min(code.end, start + longest_search)});
        }
    });
    return relay;
}

template <typename First, typename Second>
void* call_as(const void* caller, void* function, First first, Second second) {
    return machine::pinmalloc_call_via(relay_for(caller), function, to_word(first),
                                       to_word(second));
}

void* open_and_announce(const char* file, int flags) {
    void* handle = call_as(__builtin_return_address(0), elf::next<"dlopen">(), file, flags);
    const KeepErrno keep_errno;
    elf::announce_new_objects(elf::Listeners::prompt);
    return handle;
}

void* look_up_for_neighbour(void* handle, const char* name) {
    const void* caller = __builtin_return_address(0);
    void* const found =
        relay_for(caller) != 0 ? call_as(caller, elf::next<"dlsym">(), handle, name) : nullptr;
    return answer_for_neighbour(caller, name, found);
}

// The caller may get libc's own function, and call it past us.
void* look_up_in_object(void* handle, const char* name) {
    void* found = call_as(__builtin_return_address(0), elf::next<"dlsym">(), handle, name);
    if (found != nullptr &&
        (found == elf::libc_object().definition(name) || found == elf::next_definition(name))) {
        note_bypass(hooked_function(name)->sees);
    }
    return found;
}

// Not dladdr, which reads through all of the object's symbols.
std::optional<elf::Object> object_at(const void* address) {
    const std::optional<elf::Image> image = elf::image_at(address);
    return image ? std::optional(image->object()) : std::nullopt;
}

// libc's own dlsym, as a tool that wraps it asks for, can find any of libc's functions unseen.
void note_detour(const char* name, bool finds_ours) {
    static constexpr std::array finders{"dlsym", "dlvsym"};
    constexpr unsigned any_kind = PINMALLOC_SEES_MAPPINGS | PINMALLOC_SEES_FILES |
                                  PINMALLOC_SEES_SYSCALL | PINMALLOC_SEES_LIBC;
    if (is_private_name(name)) note_bypass(PINMALLOC_SEES_MAPPINGS);
    if (finds_ours || !elf::is_among(finders, name) || !elf::interposes(name)) return;
    note_bypass(any_kind);
    replace_libc_allocator();
}

// As a profiler or a sanitizer does that stands in front of us, perhaps before it can run.
bool asks_for_us(void* handle, const void* caller) {
    const std::optional<elf::Object> asker = handle == RTLD_NEXT ? object_at(caller) : std::nullopt;
    return handle == RTLD_DEFAULT || (asker && elf::comes_before_us(*asker));
}

}  // namespace

void* loader_hook(const char* name) {
    if (elf::same_name(name, "dlopen"))
        return reinterpret_cast<void*>(machine::pinmalloc_wrap_dlopen);
    return elf::same_name(name, "dlsym") ? reinterpret_cast<void*>(machine::pinmalloc_wrap_dlsym)
                                         : nullptr;
}

[[gnu::used]] void* machine::pinmalloc_route_dlopen(const char* /*file*/, int flags,
                                                    const void* caller) {
    start_watching_unloads();
    if ((flags & RTLD_DEEPBIND) != 0 && elf::interposes("dlopen")) {
        // For its constructors alone: rebinding sees to its other calls.
        note_bypass(0);
        start_rebinding();
        replace_libc_allocator();
    }
    // With no relay, the caller's first dlsym announces them.
    if (!elf::any_listener_is_prompt() || relay_for(caller) == 0) return elf::next<"dlopen">();
    return reinterpret_cast<void*>(open_and_announce);
}

// A router does not get the flags, which may be RTLD_DEEPBIND. Another namespace has its own libc.
[[gnu::used]] void* machine::pinmalloc_route_dlmopen(long name_space, const char* /*file*/,
                                                     const void* /*caller*/) {
    if (name_space == LM_ID_BASE) replace_libc_allocator();
    return elf::next<"dlmopen">();
}

[[gnu::used]] void* machine::pinmalloc_route_dlsym(void* handle, const char* name,
                                                   const void* caller) {
    elf::announce_new_objects();
    note_detour(name, handle == RTLD_DEFAULT);
    if (is_allocator_function(name) && !asks_for_us(handle, caller)) replace_libc_allocator();
    const Function* const function = hooked_function(name);
    if (handle == RTLD_DEFAULT || function == nullptr || !elf::interposes(name))
        return elf::next<"dlsym">();
    const std::optional<elf::Object> asker = object_at(caller);
    // An interposer asks for what it forwards to. If that is not ours, its own calls pass us by.
    if (handle == RTLD_NEXT && asker && asker->defines(name)) {
        if (function->sees != 0 && !elf::comes_before_us(*asker)) note_bypass(function->sees);
        return elf::next<"dlsym">();
    }
    if (handle == RTLD_NEXT && asker && is_neighbour(*asker))
        return reinterpret_cast<void*>(look_up_for_neighbour);
    if (function->sees == 0) return elf::next<"dlsym">();
    if (relay_for(caller) == 0) {
        note_bypass(function->sees);  // The answer cannot be looked at.
        return elf::next<"dlsym">();
    }
    return reinterpret_cast<void*>(look_up_in_object);
}

// Our functions have no version, so dlvsym passes them by.
[[gnu::used]] void* machine::pinmalloc_route_dlvsym(void* /*handle*/, const char* name,
                                                    const void* /*caller*/) {
    note_detour(name, false);
    if (is_allocator_function(name)) replace_libc_allocator();
    const Function* const function = hooked_function(name);
    if (function != nullptr && function->sees != 0 && elf::interposes(name))
        note_bypass(function->sees);
    return elf::next<"dlvsym">();
}

}  // namespace pinmalloc::hooks
