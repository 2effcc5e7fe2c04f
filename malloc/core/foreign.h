// Addresses at which no block of the heap begins: another allocator's blocks, or mistakes.
#pragma once

#include "base/units.h"

namespace pinmalloc::heap::foreign {

// These end the program over a mistake. `function` is the one that was given the address.
[[gnu::cold]] Bytes usable_size(const char* function, const void* address);
// The block stays allocated: its own free would call ours again if it did not know it either.
inline void deallocate(void* address) { usable_size("free", address); }

}  // namespace pinmalloc::heap::foreign
