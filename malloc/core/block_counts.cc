#include "malloc/core/block_counts.h"

#include "malloc/core/blocks.h"
#include "malloc/small/threads.h"

namespace pinmalloc::heap {

BlockCounts count_all_blocks() {
    BlockCounts counts;
    const Heap::Usage usage = process_heap.usage();
    const SlabCounts slabs = count_slabs();
    const Bytes in_large_blocks = usage.used - std::min(usage.used, slabs.held);
    counts.retained = {usage.retained_spans, usage.retained};
    counts.held = in_large_blocks + slabs.held + usage.retained;
    counts.live = in_large_blocks + slabs.live;
    for (SizeClass size_class = 0; size_class < class_count; ++size_class) {
        const Bytes size = block_size(size_class);
        counts.free_by_class[class_for(std::min(size, largest_small_block))] +=
            slabs.free_blocks[size_class];
        counts.free_small.add(slabs.free_blocks[size_class], size);
    }
    return counts;
}

}  // namespace pinmalloc::heap
