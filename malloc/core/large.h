// Blocks that have a span to themselves.
#pragma once

#include "malloc/core/allocator.h"
#include "malloc/pages/process_heap.h"

namespace pinmalloc::heap {

// Null unless a live large block begins there.
inline Span* large_block_at(const void* address) {
    Span* span = page_map.span(address_of(address));
    const bool found =
        span != nullptr && span->is_large_block() && span->block().begin == address_of(address);
    return found ? span : nullptr;
}

// `dirty` is the part of the span that may not read as zero. The span is null on failure.
PageHeap::Taken take_large_block(Bytes size, Bytes alignment, Heap::Use use);

void* try_allocate_large(Request request);

// Copies part of a large block to a new one, without touching pages that need hold only zeros.
void copy_sparsely(Address to, Range from, Range dirty);

}  // namespace pinmalloc::heap
