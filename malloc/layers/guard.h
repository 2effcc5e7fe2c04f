// The patterns that show a stray write. A guard is the bytes after those that were asked for: a
// pattern follows the request, and the block's last word holds the request's size.
#pragma once

#include "base/units.h"

namespace pinmalloc::heap::check {

// What a block needs beyond the request.
inline constexpr Bytes guard_size = 1 + sizeof(Bytes);

void write_guard(Range block, Bytes size);

// Returns the size that was asked for. Ends the program, in the name of `function`, after an
// overrun.
Bytes verify_guard(const char* function, Range block);

// Fills free memory with a pattern.
void poison(Range range);
// The offset of the first byte that has changed since; or else the size.
Bytes find_unpoisoned(Range range);

}  // namespace pinmalloc::heap::check
