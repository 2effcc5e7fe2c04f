// The slow half of an acquire: make room, register, and check that no release came between.
#pragma once

#include "cache/core/entry.h"

namespace pinmalloc::cache {

// Returns 0, or -1 with the error set.
int acquire_slowly(Cache& cache, Range bytes, unsigned access,
                   pinmalloc_registration& registration);

}  // namespace pinmalloc::cache
