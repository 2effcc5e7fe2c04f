// Steps of 16 bytes up to 256, then eight classes for each doubling.
//
// From 2 KiB on the classes are staggered: each is a little longer than its round size, so that
// equal buffers do not all begin in the same sets of the processor's caches. Each of those has a
// twin of the round size, for aligned requests. A multiple of a power of two falls into a round
// size that is a multiple of it too, which is all that aligned allocation needs.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "malloc/pages/pages.h"

namespace pinmalloc::heap {

using SizeClass = std::size_t;

constexpr Bytes least_alignment = 16;
constexpr Bytes cache_line_size = 64;
constexpr Bytes largest_small_block = 64_KiB;  // As it is asked for. Its class is a little longer.

constexpr SizeClass first_staggered_class = 39;
constexpr SizeClass first_aligned_class = 80;
constexpr std::size_t class_count = 2 * first_aligned_class - first_staggered_class;

template <typename T>
using PerClass = std::array<T, class_count>;

struct ClassShape {
    std::uint32_t block_size;
    // A heap's first slabs of a class are short, since most classes never fill one.
    std::uint16_t short_slab_pages;
    std::uint16_t long_slab_pages;
};

namespace detail {

// The shortest slab from `least` on that wastes at most one part in `parts`.
constexpr std::uint16_t slab_pages(Bytes block_size, Bytes least, Bytes parts) {
    Bytes size = align_up(std::max(least, block_size), Pages::size);
    while (size % block_size > size / parts) size += Pages::size;
    return static_cast<std::uint16_t>(Pages::in(size).count);
}

constexpr Bytes least_long_slab(Bytes block_size) { return std::max(64_KiB, 3 * block_size); }

constexpr ClassShape round_shape(Bytes size) {
    return {static_cast<std::uint32_t>(size), slab_pages(size, Pages::size, 4),
            slab_pages(size, least_long_slab(size), 32)};
}

// The blocks share out what would be left over, but for a little by which each slab can shift them.
constexpr ClassShape staggered_shape(Bytes round_size) {
    for (Bytes slab = align_up(least_long_slab(round_size), Pages::size);; slab += Pages::size) {
        const Bytes room = slab - slab / 64;
        Bytes size = align_down(room / (room / (round_size + cache_line_size)), cache_line_size);
        if (size % (4 * cache_line_size) == 0) size -= cache_line_size;
        if (size > round_size + round_size / 16) continue;
        return {static_cast<std::uint32_t>(size), slab_pages(size, Pages::size, 4),
                static_cast<std::uint16_t>(Pages::in(slab).count)};
    }
}

}  // namespace detail

inline constexpr PerClass<ClassShape> class_shapes = [] {
    PerClass<ClassShape> shapes{};
    Bytes size = 0;
    for (SizeClass each = 0; each < first_aligned_class; ++each) {
        size += std::max(least_alignment, std::bit_floor(size) / 8 * (size >= 256 ? 1 : 0));
        shapes[each] = detail::round_shape(size);
        if (each < first_staggered_class) continue;
        shapes[each - first_staggered_class + first_aligned_class] = shapes[each];
        shapes[each] = detail::staggered_shape(size);
    }
    return shapes;
}();

constexpr Bytes block_size(SizeClass size_class) { return class_shapes[size_class].block_size; }
static_assert(block_size(first_aligned_class) == 2_KiB);
static_assert(block_size(class_count - 1) == largest_small_block);

// For a heap's next slab of a class, when it has `slab_count` of them.
constexpr Pages slab_pages(SizeClass size_class, unsigned slab_count) {
    constexpr unsigned short_slabs = 4;
    const ClassShape& shape = class_shapes[size_class];
    return {slab_count < short_slabs ? shape.short_slab_pages : shape.long_slab_pages};
}

constexpr bool is_staggered(SizeClass size_class) {
    return size_class >= first_staggered_class && size_class < first_aligned_class;
}

// An entry for every size saves malloc two instructions. A program touches only those that it uses.
using ClassTable = std::array<std::uint8_t, largest_small_block + 1>;
[[gnu::visibility("hidden")]] extern const ClassTable class_by_size;

inline SizeClass class_for(Bytes size) { return class_by_size[size]; }

// For each multiple of two cache lines, the class of the round size that holds it.
using AlignedClassTable = std::array<std::uint8_t, largest_small_block / (2 * cache_line_size) + 1>;
[[gnu::visibility("hidden")]] extern const AlignedClassTable aligned_class_by_size;

// `size` is a multiple of `alignment`. Both entries are read, which spares a branch.
inline SizeClass class_for(Bytes size, Bytes alignment) {
    SizeClass plain = class_for(size);
    SizeClass aligned = aligned_class_by_size[size / (2 * cache_line_size)];
    asm("" : "+r"(plain), "+r"(aligned));
    return alignment <= cache_line_size ? plain : aligned;
}

// realloc keeps a block unless it is too short, or half as long again as it need be.
constexpr bool suits(Bytes block, Bytes size) {
    return size <= block && size + size / 2 + least_alignment >= block;
}

// A block that grows by small steps gets room for more, which keeps the copying linear.
constexpr Bytes with_room_to_grow(Bytes block, Bytes size) {
    return std::max(size, block + block / 4);
}

}  // namespace pinmalloc::heap
