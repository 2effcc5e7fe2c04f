// How libpinmalloc-cache reaches the heap of a pool. Each member but the first two calls the
// function of that name in pool_heap.h.
#pragma once

#include "base/units.h"

namespace pinmalloc::heap {

class PoolHeap;
struct PieceOwners;

// Answers an allocation that has found no room.
struct Shortage {
    void* (*allocate)(void* pool, Bytes size, Bytes alignment);
    void* pool;
};

struct PoolCalls {
    // Null if memory has run out. It lives for ever, and may serve one pool after another.
    PoolHeap* (*make)(Shortage shortage);
    // Each piece begins and ends at a multiple of this.
    Bytes (*grain)();

    bool (*begin)(PoolHeap& heap, Range region);
    Bytes (*least_piece)(const PoolHeap& heap, Bytes size, Bytes alignment);
    bool (*add)(PoolHeap& heap, Range piece, void* owner);
    void (*drain)(PoolHeap& heap);
    bool (*remove_if_idle)(PoolHeap& heap, Range piece);
    Bytes (*used_bytes)(PoolHeap& heap);

    void* (*try_allocate)(PoolHeap& heap, Bytes size, Bytes alignment);
    void* (*allocate)(PoolHeap& heap, Bytes size, Bytes alignment);
    void (*deallocate)(PoolHeap& heap, void* block);
    void* (*owner_of)(PoolHeap& heap, const void* address);
    const PieceOwners* (*owners)(const PoolHeap& heap);
};

extern const PoolCalls pool_calls;

}  // namespace pinmalloc::heap
