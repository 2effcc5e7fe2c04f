#include "malloc/core/block_counts.h"

#include "malloc/core/blocks.h"
#include "malloc/small/thread_cache.h"
#include "malloc/small/threads.h"

namespace pinmalloc::heap {
namespace {

using Counts = PerClass<std::size_t>;

// For a field that its thread may be changing.
template <typename T>
T peek(T& field) {
    return std::atomic_ref(field).load(std::memory_order_relaxed);
}

// Fills in all but what is in caches: it takes those blocks for live, and counts them in `taken`.
void count_span(Span& span, BlockCounts& counts, Counts& taken) {
    const Bytes size = span.range().size();
    if (span.state == Span::State::retained || span.state == Span::State::marked || span.shelved) {
        counts.retained.add(1, size);
    } else if (span.state == Span::State::large) {
        counts.live += size;
    } else if (const Tag tag = page_map.tag(span.begin)) {
        const SizeClass size_class = class_of_tag(tag);
        const std::size_t used = peek(span.used);
        taken[size_class] += used;
        counts.free_by_class[size_class] += size / block_size(size_class) - used;
    } else {
        return;
    }
    counts.held += size;
}

void count_spans(Range extent, BlockCounts& counts, Counts& taken) {
    Address counted = 0;
    page_map.for_each_mapped_page(extent, [&](Address page) {
        Span* span = page >= counted ? page_map.slab(page) : nullptr;
        if (span == nullptr || span->begin != page || span->state == Span::State::unused) return;
        counted = span->end;
        count_span(*span, counts, taken);
    });
}

// The bin's thread may take a block from under us and write anything over its link. So each link is
// checked, and a loop ends at `most`. The heap's lock keeps every slab mapped.
std::size_t bin_length(Bins& bins, SizeClass size_class, std::size_t most) {
    std::size_t length = 0;
    for (FreeBlock* block = peek(bins.top[size_class]); length < most; ++length) {
        const Range found = small_block_around(block);
        if (found != Range::at(block, block_size(size_class))) break;
        block = peek(block->next);
    }
    return length;
}

struct Caches {
    const Counts& taken;
    Counts cached{};

    static void count(ThreadCache& cache, void* context) {
        Caches& all = *static_cast<Caches*>(context);
        cache.outgoing.count_blocks(all.cached);
        process_heap.inspect([&](Range) {
            for (SizeClass size_class = 0; size_class < class_count; ++size_class) {
                all.cached[size_class] += cache.heap.remote.waiting(size_class) +
                                          bin_length(cache, size_class, all.taken[size_class]);
            }
        });
    }
};

}  // namespace

BlockCounts count_all_blocks() {
    BlockCounts counts;
    Counts taken{};
    process_heap.inspect([&](Range extent) { count_spans(extent, counts, taken); });
    Caches caches{taken};
    inspect_caches(Caches::count, &caches);
    for (SizeClass size_class = 0; size_class < class_count; ++size_class) {
        const std::size_t cached = std::min(caches.cached[size_class], taken[size_class]);
        counts.live += (taken[size_class] - cached) * block_size(size_class);
        counts.free_by_class[size_class] += cached;
        counts.free_small.add(counts.free_by_class[size_class], block_size(size_class));
    }
    return counts;
}

}  // namespace pinmalloc::heap
