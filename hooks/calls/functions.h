// functions.def, as data.
#pragma once

#include <pinmalloc/pinmalloc.h>

#include "elf/object.h"
#include "hooks/calls/call.h"

namespace pinmalloc::hooks {

struct Function {
    enum Patch { none, optional, required };

    const char* name;
    unsigned sees;
    long number;
    Patch patch;
};

inline constexpr unsigned PINMALLOC_SEES_NOTHING = 0;
inline constexpr auto functions = std::to_array<Function>({
#define FUNCTION(name, sees, number, patch, ...) \
    {#name, PINMALLOC_SEES_##sees, number, Function::patch},
#include "hooks/calls/functions.def"
#undef FUNCTION
});

// Null for a function that is not hooked, and for those of the loader.
inline const Function* hooked_function(const char* name) {
    const auto* found = std::ranges::find_if(
        functions, [&](const Function& each) { return elf::same_name(each.name, name); });
    return found != functions.end() ? found : nullptr;
}

// libc exports these second names for its own parts, and some wrappers forward to them. They cannot
// be interposed, since fully_static() tells libc.a by one of them.
inline bool is_private_name(const char* name) {
    static constexpr std::array names{"__munmap", "__mmap", "__madvise"};
    return elf::is_among(names, name);
}

// By number, whether a system call is hooked: in syscall() every other must pass at once.
extern "C" [[gnu::visibility("hidden")]] const std::array<bool, 512> pinmalloc_hooked_numbers;

}  // namespace pinmalloc::hooks
