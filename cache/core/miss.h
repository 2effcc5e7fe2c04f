// The slow half of an acquire: make room, register, and check that no release came between.
#pragma once

#include "cache/core/entry.h"

namespace pinmalloc::cache {

// Returns 0, or -1 with the error set.
int acquire_slowly(Cache& cache, Range bytes, unsigned access,
                   pinmalloc_registration& registration);

// A pool's own hold, which makes the piece's key current. Needs a SlowPath. Returns 0, or an errno
// value with the reason set.
int acquire_piece(Cache& cache, Piece& piece, pinmalloc_registration& registration);

}  // namespace pinmalloc::cache
