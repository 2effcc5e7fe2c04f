// The definition that one of ours stands in front of. Found on first use, without dlsym, so it
// needs no constructor and cannot allocate.
#pragma once

#include <algorithm>
#include <atomic>

#include "base/attributes.h"
#include "elf/search_order.h"

// A function that only libc can carry out is defined as pinmalloc_wrap_NAME, and gets its real name
// when the shared library is linked. In a static program it would replace libc's, and have no next.
#define PINMALLOC_WRAPPER extern "C" PINMALLOC_EXPORT

namespace pinmalloc::elf {

template <std::size_t size>
struct Name {
    // NOLINTNEXTLINE(google-explicit-constructor): made from the literal in next<"name", ...>
    constexpr Name(const char (&literal)[size]) { std::copy_n(literal, size, text); }
    char text[size]{};
};

template <Name name>
inline constinit std::atomic<void*> known_next{nullptr};

// Null if there is none: in a fully static program, or with an older libc.
template <Name name, typename Function = void>
Function* next() {
    void* found = known_next<name>.load(std::memory_order_relaxed);
    if (found == nullptr) [[unlikely]] {
        found = elf::next_definition(name.text);
        known_next<name>.store(found, std::memory_order_relaxed);
    }
    return reinterpret_cast<Function*>(found);
}

}  // namespace pinmalloc::elf
