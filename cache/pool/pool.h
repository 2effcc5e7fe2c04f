// A pool: the pieces that it has registered. Its blocks are cut from them in malloc/pool/.
#pragma once

#include <pinmalloc/pool.h>

#include "cache/core/registry.h"
#include "malloc/pool/owners.h"

// These are reused but never unmapped, so the list of all may be read at any time.
struct alignas(64) pinmalloc_pool {
    // Nothing that the parent's threads may have been changing is touched in a forked child.
    bool is_inherited() const { return born_in != pinmalloc::cache::generation; }

    pinmalloc::heap::PoolHeap* heap = nullptr;
    const pinmalloc::heap::PieceOwners* owners = nullptr;
    std::uint16_t born_in = pinmalloc::cache::generation;
    pinmalloc_pool* made_before = nullptr;

    // The one thread that may use the rest. It may call the back end meanwhile, so this is no lock.
    alignas(64) std::atomic<const void*> changer{nullptr};
    pinmalloc::cache::Cache* cache = nullptr;  // Null while this serves no pool.
    unsigned access = 0;
    bool maps_own_memory = false;
    pinmalloc::Bytes max_bytes = 0;
    pinmalloc::Bytes bytes = 0;
    pinmalloc::List<pinmalloc::cache::Piece> pieces;
};

namespace pinmalloc::cache {

using BlockPool = ::pinmalloc_pool;

// Each returns 0, or an errno value with the reason set.

int explain_inherited_pool();
// It maps its own memory if `region` is empty.
int create_pool(Cache& cache, unsigned access, Bytes max_bytes, Range region, BlockPool*& pool);
int destroy(BlockPool& pool);
// For a piece whose key may be out of date.
int renew_key(const BlockPool& pool, Piece& piece);

}  // namespace pinmalloc::cache
