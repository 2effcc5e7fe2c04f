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

}  // namespace pinmalloc::heap
