// What every exported function is made of: a few instructions on the thread's bins, and else one
// jump to a slow path.
#pragma once

#include "malloc/core/allocator.h"
#include "malloc/core/guard.h"
#include "malloc/pages/process_heap.h"
#include "malloc/small/bins.h"

namespace pinmalloc::heap {

// These go through the layers, and set errno when they fail.
void* allocate_slowly(Bytes size, Caller caller);
void* allocate_aligned_slowly(Bytes size, Bytes alignment, Caller caller);
void* allocate_zeroed_slowly(Bytes size, Caller caller);
void* reallocate_slowly(void* block, Bytes size, Caller caller);
void deallocate_slowly(void* block, Caller caller) noexcept;
void make_room_in_bin(Bin bin, Caller caller) noexcept;

// Null if it takes the slow path.
template <Guard guard = malloc_is_unhooked>
[[gnu::always_inline]] inline void* allocate_from_bin(Bytes size) {
    Bins& bins = *this_threads_bins;
    if (serves<guard>(bins, size)) [[likely]]
        return bins.pop(class_for(size));
    return bins.pop_from_ration(size, [size] { return class_for(size); });
}

template <Guard guard = nothing_is_hooked>
[[gnu::always_inline]] inline void* allocate_from_bin(Bytes size, Bytes alignment) {
    // A size of 0 wraps around to the slow path.
    const bool small = size - 1 < largest_small_block && alignment <= Pages::size;
    Bins& bins = *this_threads_bins;
    if (!small) return nullptr;
    const Bytes rounded = align_up(size, alignment);
    if (serves<guard>(bins, rounded)) [[likely]]
        return bins.pop(class_for(rounded, alignment));
    return bins.pop_from_ration(size, [=] { return class_for(rounded, alignment); });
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
    return allocate_aligned_slowly(size, std::max(alignment, least_alignment), PINMALLOC_CALLER);
}

// Whether this is a small block of this thread's that realloc would leave as it is.
[[gnu::always_inline]] inline bool fits_already(void* block, Bytes size) {
    const Tag tag = page_map.tag(address_of(block));
    return accepts(*this_threads_bins, tag) && suits(block_size(class_of_tag(tag)), size);
}

template <auto slowly = deallocate_slowly, Guard guard = free_is_unhooked>
[[gnu::always_inline]] inline void deallocate_fast(void* block) {
    Bins& bins = *this_threads_bins;
    const Tag tag = page_map.tag(address_of(block));
    // One comparison rules out null, large blocks, stray pointers and blocks that must go back.
    if (!accepts<guard, true>(bins, tag)) [[unlikely]]
        return slowly(block, PINMALLOC_CALLER);
    const Bins::Push pushed = bins.push(class_of_tag(tag), block);
    if (pushed == Bins::Push::already_on_top) [[unlikely]]
        return slowly(block, PINMALLOC_CALLER);
    if (pushed == Bins::Push::overflowed) [[unlikely]]
        make_room_in_bin(class_of_tag(tag), PINMALLOC_CALLER);
}

}  // namespace pinmalloc::heap
