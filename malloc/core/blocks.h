// From an address to its block, and what layers that write to blocks have in common.
#pragma once

#include "dispatch/dispatcher.h"
#include "malloc/core/large.h"
#include "malloc/core/layer.h"
#include "malloc/pages/process_heap.h"

namespace pinmalloc::heap {

// The small block, live or free, that holds `address`. Empty if there is none.
Range small_block_around(const void* address);

// The block of either kind that begins at `address`. Empty if there is none.
Range block_at(const void* address);

// False if the program may have protected some of the block, mapped over it or kept it from a fork.
bool is_plain_memory(Range block);

// realloc, made of the layer's own allocate() and deallocate().
void* reallocate_through(Layer& layer, Range block, Bytes size, Caller caller);

// While this lives, the heap releases nothing on this thread.
class Deferral : Immovable {
  public:
    Deferral() { defer_begin(); }
    ~Deferral() { defer_end(); }
};

}  // namespace pinmalloc::heap
