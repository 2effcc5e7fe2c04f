// How much the process may pin.
#pragma once

#include "base/lockable.h"
#include "cache/core/cache.h"

namespace pinmalloc::cache {

// By the kernel's count; 0 if that cannot be read.
Bytes pinned_by_process();

// What the caches with no max_bytes of their own may keep, together.
Load shared_budget();

}  // namespace pinmalloc::cache
