// A run of a pool's memory that is registered as a whole, in the pool's cache and in any other.
#pragma once

#include "cache/core/entry.h"

namespace pinmalloc::cache {

// The pool's own hold on a piece.
struct PieceHold {
    pinmalloc_registration registration{};
    Links<PieceHold> links;
};

// Pieces are reused but never unmapped, so a stale pointer to one is safe to examine.
struct Piece {
    Published<pinmalloc_key> key;
    // False once its entry is withdrawn, as after a release of some of its pages. The pool then
    // registers it again.
    Published<bool> key_is_current;
    Published<unsigned> access;
    TreeNode<Piece> by_address;
    // Each key that was given out lasts as long as the piece.
    List<PieceHold> holds;
    Links<Piece> links;

    Range range() const { return by_address.key(); }
    Request request_for(Range bytes) const {
        return {bytes, range(), access | Request::whole_piece, true};
    }
};

}  // namespace pinmalloc::cache
