#pragma once

#include "base/units.h"

namespace pinmalloc {

// RLIMIT_MEMLOCK, or SIZE_MAX where it does not bind. Passes no hook, so a lock may be held.
Bytes lockable_bytes();

}  // namespace pinmalloc
