// The bytes after those that were asked for, which show an overrun. A pattern follows the request,
// and the block's last word holds the request's size.
#pragma once

#include "base/units.h"

namespace pinmalloc::heap::check {

// What a block needs beyond the request.
inline constexpr Bytes guard_size = 1 + sizeof(Bytes);

void write_guard(Range block, Bytes size);

// Returns the size that was asked for. Ends the program, in the name of `function`, after an
// overrun.
Bytes verify_guard(const char* function, Range block);

}  // namespace pinmalloc::heap::check
