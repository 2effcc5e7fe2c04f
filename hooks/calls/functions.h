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

// Null for a function that is not hooked, and for dlopen, dlsym and dlvsym.
inline const Function* hooked_function(const char* name) {
    const auto* found = std::ranges::find_if(
        functions, [&](const Function& each) { return elf::same_name(each.name, name); });
    return found != functions.end() ? found : nullptr;
}

// By number, whether a system call is hooked: in syscall() every other must pass at once.
extern "C" [[gnu::visibility("hidden")]] const std::array<bool, 512> pinmalloc_hooked_numbers;

}  // namespace pinmalloc::hooks
