#include "malloc/small/size_classes.h"

#include "malloc/small/bitmap.h"
#include "tests/support/test.h"

using namespace pinmalloc;
using namespace pinmalloc::heap;

TEST(every_size_gets_the_smallest_class_that_holds_it_and_wastes_little) {
    for (Bytes size = 0; size <= largest_small_block; ++size) {
        const SizeClass size_class = class_for(size);
        REQUIRE(size_class < class_count && block_size(size_class) >= size);
        REQUIRE(size_class == 0 || block_size(size_class - 1) < size);
        const Bytes waste = block_size(size_class) - size;
        REQUIRE(waste <= least_alignment ||
                waste <= block_size(size_class) / (is_staggered(size_class) ? 6 : 9));
    }
}

TEST(a_multiple_of_an_alignment_gets_a_class_that_is_one_too) {
    for (Bytes alignment = least_alignment; alignment <= Pages::size; alignment *= 2) {
        for (Bytes size = alignment; size <= largest_small_block; size += alignment) {
            const SizeClass size_class = class_for(size, alignment);
            REQUIRE(size_class < class_count && block_size(size_class) % alignment == 0);
            REQUIRE(block_size(size_class) >= size && block_size(size_class) <= size + size / 5);
            REQUIRE(alignment <= cache_line_size || !is_staggered(size_class));
        }
    }
}

TEST(slabs_waste_little_and_their_bitmaps_are_long_enough) {
    for (const ClassShape& shape : class_shapes) {
        const Bytes shorter = Pages{shape.short_slab_pages}.bytes();
        const Bytes longer = Pages{shape.long_slab_pages}.bytes();
        REQUIRE(shape.block_size <= shorter && shorter <= longer);
        REQUIRE(shorter % shape.block_size <= shorter / 4);
        REQUIRE(longer % shape.block_size <= longer / 16);
        REQUIRE(align_up(longer, 64_KiB) / shape.block_size <= Bitmap::size);
    }
}

// allocate_apart() finds a class by its size.
TEST(no_two_classes_have_the_same_size) {
    for (const ClassShape& shape : class_shapes)
        REQUIRE(std::ranges::count(class_shapes, shape.block_size, &ClassShape::block_size) == 1);
}
