// What every exported function is made of: a few instructions on the thread's bins, and else one
// jump to a slow path.
#pragma once

#include "malloc/core/allocator.h"
#include "malloc/pages/process_heap.h"
#include "malloc/small/bins.h"

namespace pinmalloc::heap {

// These go through the layers, and set errno when they fail.
void* allocate_slowly(Bytes size, Caller caller);
void* allocate_slowly(Request request, Caller caller);
void* reallocate_slowly(void* block, Bytes size, Caller caller);
void deallocate_slowly(void* block, Caller caller);
// For a block of this thread that its bin has no room for.
void deallocate_past_bin(FreeBlock* block, SizeClass size_class, Caller caller);

// Null if it takes the slow path.
[[gnu::always_inline]] inline void* allocate_from_bin(Bytes size) {
    Bins& bins = *this_threads_bins;
    return bins.serves(size) ? bins.pop(class_for(size)) : nullptr;
}

[[gnu::always_inline]] inline void* allocate_from_bin(Bytes size, Bytes alignment) {
    // A size of 0 wraps around to the slow path.
    const bool small = size - 1 < largest_small_block && alignment <= Pages::size;
    return small ? allocate_from_bin(align_up(size, alignment)) : nullptr;
}

// Always inlined, so PINMALLOC_CALLER is the caller of the exported function. Reading it only where
// it is needed saves the fast path an instruction.
[[gnu::always_inline]] inline void* allocate_fast(Bytes size) {
    if (void* block = allocate_from_bin(size)) [[likely]]
        return block;
    return allocate_slowly(size, PINMALLOC_CALLER);
}

[[gnu::always_inline]] inline void* allocate_aligned_fast(Bytes size, Bytes alignment) {
    if (void* block = allocate_from_bin(size, alignment)) [[likely]]
        return block;
    return allocate_slowly({size, std::max(alignment, least_alignment)}, PINMALLOC_CALLER);
}

// Whether this is a small block of this thread's that realloc would leave as it is.
[[gnu::always_inline]] inline bool fits_already(void* block, Bytes size) {
    const Tag size_class = page_map.tag(address_of(block)) - this_threads_bins->first_tag;
    return size_class < class_count && suits(block_size(size_class), size);
}

template <auto slowly = deallocate_slowly>
[[gnu::always_inline]] inline void deallocate_fast(void* pointer) {
    Bins& bins = *this_threads_bins;
    auto* block = static_cast<FreeBlock*>(pointer);
    // One comparison rules out null, large blocks, other threads' blocks and stray pointers.
    const Tag size_class = page_map.tag(address_of(block)) - bins.first_tag;
    if (size_class >= class_count || bins.top[size_class] == block) [[unlikely]] {
        return slowly(block, PINMALLOC_CALLER);
    }
    if (!bins.try_push(size_class, block)) [[unlikely]] {
        deallocate_past_bin(block, size_class, PINMALLOC_CALLER);
    }
}

}  // namespace pinmalloc::heap
