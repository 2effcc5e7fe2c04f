// Addresses at which no block of the heap begins: another allocator's blocks, or mistakes.
#pragma once

#include "base/units.h"
#include "malloc/core/caller.h"

namespace pinmalloc::heap::foreign {

struct Allocator {
    // 0 unless one of its live blocks begins there. Must cope with any address outside the heap.
    Bytes (*usable_size)(const void* address);
    void (*deallocate)(void* block, Caller caller);
};

void accept_blocks_of(const Allocator& allocator);

// These end the program over a mistake. `function` is the one that was given the address.
[[gnu::cold]] Bytes usable_size(const char* function, const void* address);
[[gnu::cold]] void deallocate(void* address, Caller caller);

}  // namespace pinmalloc::heap::foreign
