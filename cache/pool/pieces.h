// How a pool gets a piece, and gives it back. All need a SlowPath, and the pool's turn.
#pragma once

#include "cache/pool/pool.h"

namespace pinmalloc::cache {

// These three return 0, or an errno value with the reason set.

// Registers memory that is mapped already, and hands it to the pool's heap.
int add_piece(BlockPool& pool, Range range);
// Maps and adds a piece of at least `least` bytes, and more where the limits allow.
int map_piece(BlockPool& pool, Bytes least, Bytes alignment);
// One more hold. This alone needs no turn.
int hold_piece(Cache& cache, Piece& piece);

// Those that hold no block. Returns whether there were any.
bool remove_idle_pieces(BlockPool& pool);

}  // namespace pinmalloc::cache
