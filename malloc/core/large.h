// Blocks that have a span to themselves.
#pragma once

#include "malloc/core/allocator.h"
#include "malloc/pages/process_heap.h"
#include "malloc/small/bins.h"

namespace pinmalloc::heap {

// Null unless a live large block begins there.
inline Span* large_block_at(const void* address) {
    Span* span = page_map.span(address_of(address));
    const bool found =
        span != nullptr && span->is_large_block() && span->block().begin == address_of(address);
    return found ? span : nullptr;
}

// If all blocks began at the start of a page, arrays that a loop walks side by side would compete
// for one set of the processor's caches. So each begins at one of its first 64 cache lines. The
// span's address chooses, so that a buffer comes back where it was.
constexpr Bytes with_stagger(Bytes size, Bytes alignment) {
    constexpr Bytes least_stagger = 16 * cache_line_size;
    return size + (alignment < least_stagger ? least_stagger : 0);
}

inline void* place_block(Span* span, Bytes size, Bytes alignment) {
    const Bytes room = std::min(span->range().size() - size, 64 * cache_line_size);
    const std::uint16_t fraction = span->begin * 0x9E3779B97F4A7C15 >> 48;
    span->offset = align_down(fraction * room >> 16, std::max(alignment, cache_line_size));
    span->requested = size;
    span->state = Span::State::large;
    return span->block().pointer();
}

// The quick ways, through the per-CPU cache that this thread last freed into. Null or false if the
// general ones must do.
[[gnu::always_inline]] inline void* allocate_from_span_cache(Bins& bins, Bytes size,
                                                             Bytes alignment) {
    constexpr Bytes most = SpanCache::longest.bytes() - 64_KiB;
    if (size <= largest_small_block || size > most || bins.spans == nullptr) return nullptr;
    Span* span = bins.spans->take(Pages::in(align_up(with_stagger(size, alignment), Pages::size)),
                                  alignment);
    return span != nullptr ? place_block(span, size, alignment) : nullptr;
}

// Now and then it declines, since the thread may have moved, and time must pass for the heap.
[[gnu::always_inline]] inline bool free_into_span_cache(Bins& bins, const void* block) {
    Span* span = bins.spans != nullptr ? large_block_at(block) : nullptr;
    if (span == nullptr || --bins.frees_until_clock <= 0 || process_heap.has_surplus() ||
        process_heap.marks().may_have(span->range()))
        return false;
    span->state = Span::State::cached;
    if (bins.spans->put(span)) return true;
    span->state = Span::State::large;
    return false;
}

void* try_allocate_large(Request request);
void free_large(Span* span);

// These two write to no page that is to hold only zeros and already does, which keeps a sparse
// block sparse. Outside `dirty`, the target is known to read as zero.
void clear_sparsely(Range range);
void copy_sparsely(Address to, Range from, Range dirty);

}  // namespace pinmalloc::heap
