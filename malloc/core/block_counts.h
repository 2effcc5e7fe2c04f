// Counts the heap's blocks from sums that the slow paths keep.
#pragma once

#include "malloc/small/size_classes.h"

namespace pinmalloc::heap {

struct BlockCounts {
    struct Count {
        std::size_t pieces = 0;
        Bytes bytes = 0;

        void add(std::size_t more, Bytes size) {
            pieces += more;
            bytes += more * size;
        }
    };

    Bytes held = 0;  // In large blocks, slabs and retained spans.
    Bytes live = 0;  // In blocks of any size that the program has not freed.
    Count retained;
    Count free_small;
    PerClass<std::size_t> free_by_class{};
};

// Its time does not grow with the heap. Exact while no other thread allocates or frees.
BlockCounts count_all_blocks();

}  // namespace pinmalloc::heap
