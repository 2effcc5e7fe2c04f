// The page map's word for a slab: its size class, and which threads may cache its blocks.
#pragma once

#include "malloc/pages/page_map.h"
#include "malloc/small/size_classes.h"

namespace pinmalloc::heap {

// Set while the slab still holds blocks of a class that it had before. No bin accepts such a tag.
constexpr Tag mixed_flag = Tag{1} << 31;
// No slab's tag has this flag. In a thread's bins it marks those that are accepted behind the
// guard.
constexpr Tag guard_flag = Tag{1} << 30;
// No slab has this tag.
constexpr Tag no_tag = ~Tag{0};

constexpr unsigned heap_shift = 15;

// `heap` is a heap's number, or 0 where any thread of the node may cache the blocks.
constexpr Tag make_tag(unsigned heap, unsigned node, SizeClass size_class) {
    return (heap << heap_shift) % guard_flag | (node + 1) << 8 | static_cast<Tag>(size_class);
}

constexpr bool differ_only_in_heap(Tag one, Tag other) {
    return (one ^ other) % (1 << heap_shift) == 0;
}

constexpr SizeClass class_of_tag(Tag tag) { return static_cast<std::uint8_t>(tag); }

// Most blocks are reused by any thread of their node that frees them, where they are hot. Tiny ones
// go back to their heap at first, or two threads would end up writing to one cache line.
constexpr bool stays_with_its_heap(SizeClass size_class) {
    return block_size(size_class) < 2 * cache_line_size &&
           block_size(size_class) != cache_line_size;
}

}  // namespace pinmalloc::heap
