#include "malloc/small/size_classes.h"

namespace pinmalloc::heap {

constinit const ClassTable class_by_size = [] {
    ClassTable table{};
    std::uint8_t* entry = table.data();
    for (std::uint8_t size_class = 0; size_class < first_aligned_class; ++size_class) {
        const std::uint8_t* last = &table[std::min(block_size(size_class), largest_small_block)];
        for (; entry <= last; ++entry) *entry = size_class;
    }
    return table;
}();

constinit const AlignedClassTable aligned_class_by_size = [] {
    AlignedClassTable table{};
    std::uint8_t size_class = 0;
    for (std::size_t index = 0; index < table.size(); ++index) {
        while (block_size(size_class) < index * 2 * cache_line_size || is_staggered(size_class))
            ++size_class;
        table[index] = size_class;
    }
    return table;
}();

}  // namespace pinmalloc::heap
