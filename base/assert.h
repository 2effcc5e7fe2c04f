// Invariants. Every build compiles them, and only one with --enable-assertions evaluates them.
#pragma once

#include "base/message.h"

namespace pinmalloc {

#ifdef PINMALLOC_ASSERTIONS
inline constexpr bool assertions_enabled = true;
#else
inline constexpr bool assertions_enabled = false;
#endif

}  // namespace pinmalloc

#define PINMALLOC_ASSERT(...)                                                         \
    do {                                                                              \
        if constexpr (::pinmalloc::assertions_enabled) {                              \
            if (!(__VA_ARGS__))                                                       \
                ::pinmalloc::fatal("%s:%d: assertion failed: %s", __FILE__, __LINE__, \
                                   #__VA_ARGS__);                                     \
        }                                                                             \
    } while (false)
