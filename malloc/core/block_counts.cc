#include "malloc/core/block_counts.h"

#include "malloc/core/blocks.h"
#include "malloc/small/threads.h"

namespace pinmalloc::heap {
namespace {

void count_spans(Range extent, BlockCounts& counts) {
    Address counted = 0;
    page_map.for_each_mapped_page(extent, [&](Address page) {
        const Span* span = page >= counted ? page_map.span(page) : nullptr;
        if (span == nullptr || span->begin != page || span->state == Span::State::unused) return;
        counted = span->end;
        const Bytes size = span->range().size();
        if (span->is_large_block()) {
            counts.live += size;
        } else if (span->state == Span::State::retained || span->state == Span::State::marked ||
                   span->shelved) {
            counts.retained.add(1, size);
        }
    });
}

}  // namespace

BlockCounts count_all_blocks() {
    BlockCounts counts;
    process_heap.inspect([&](Range extent) { count_spans(extent, counts); });
    const SlabCounts slabs = count_slabs();
    counts.held = counts.live + counts.retained.bytes + slabs.held;
    counts.live += slabs.live;
    for (SizeClass size_class = 0; size_class < class_count; ++size_class) {
        const Bytes size = block_size(size_class);
        counts.free_by_class[class_for(std::min(size, largest_small_block))] +=
            slabs.free_blocks[size_class];
        counts.free_small.add(slabs.free_blocks[size_class], size);
    }
    return counts;
}

}  // namespace pinmalloc::heap
