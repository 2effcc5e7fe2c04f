#include "malloc/core/large.h"

#include <cstring>

#include "malloc/core/blocks.h"
#include "malloc/system/residency.h"

namespace pinmalloc::heap {
namespace {

// From here on, asking the kernel which pages were touched costs little beside writing them all.
constexpr Bytes worth_a_look = 4_MiB;
// From here on glibc moves a block without touching it, and from the next it always maps afresh.
constexpr Bytes worth_a_search = 128_KiB;
constexpr Bytes big_table = 32_MiB;

// A zeroed table that is hardly used is cheaper to map again than to search for what to clear. When
// one is found, so many are released as they are freed, before another is retained and searched.
constexpr unsigned tables_taken_for_sparse = 16;
constinit Relaxed<unsigned> sparse_tables_left;

// If all blocks began at the start of a page, arrays that a loop walks side by side would compete
// for one set of the processor's caches. So each begins at one of its first 64 cache lines. The
// span's address chooses, so that a buffer comes back where it was.
constexpr Bytes cache_line = 64;
constexpr Bytes least_stagger = 16 * cache_line;
constexpr Bytes most_stagger = 64 * cache_line;

Bytes stagger(const Span* span, Bytes size, Bytes alignment) {
    const Bytes room = std::min(span->range().size() - size, most_stagger);
    const std::uint16_t fraction = (span->begin >> Pages::shift) * 0x9E3779B97F4A7C15 >> 48;
    return align_down(fraction * room >> 16, std::max(alignment, cache_line));
}

bool is_zero(Range range) {
    const auto* bytes = pointer_to<const unsigned char>(range.begin);
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, range.size() - 1) == 0;
}

// Parts `range` into runs of pages, and calls `visit(run, holds_data)` for each.
template <typename Visit>
void for_each_run(Range range, Visit visit) {
    const Bytes page = page_size();
    std::optional<Residency> residency;
    // An untouched page of a file that was mapped over the block does hold data.
    if (range.size() >= worth_a_look && is_plain_memory(range)) residency.emplace();
    Range run{range.begin, range.begin};
    bool run_holds_data = false;
    while (run.end < range.end) {
        const Range next{run.end, std::min(align_up(run.end + 1, page), range.end)};
        const bool holds_data =
            (!residency || residency->is_touched(next.begin, range.end)) && !is_zero(next);
        if (holds_data != run_holds_data && !run.empty()) {
            visit(run, run_holds_data);
            run.begin = run.end;
        }
        run_holds_data = holds_data;
        run.end = next.end;
    }
    visit(run, run_holds_data);
}

// Writes only to the pages that hold data, and returns their size.
Bytes clear_sparsely(Range range) {
    Bytes cleared = 0;
    for_each_run(range, [&](Range run, bool holds_data) {
        if (!holds_data) return;
        memset(run.pointer(), 0, run.size());
        cleared += run.size();
    });
    return cleared;
}

void clear(Range block, Range dirty) {
    if (dirty.size() >= worth_a_look) {
        const bool sparse = clear_sparsely(dirty) < dirty.size() / 64;
        if (sparse && dirty.size() >= big_table) sparse_tables_left = tables_taken_for_sparse;
    } else if (!dirty.empty()) {
        memset(dirty.pointer(), 0, dirty.size());
    }
    if (const unsigned left = sparse_tables_left; left != 0 && block.size() >= big_table) {
        sparse_tables_left = left - 1;
        process_heap.marks().note_unwanted(block);
    }
}

}  // namespace

PageHeap::Taken take_large_block(Bytes size, Bytes alignment, Heap::Use use) {
    size = std::max<Bytes>(size, 1);
    const Pages pages = Pages::to_hold(size + (alignment < least_stagger ? least_stagger : 0));
    const auto taken = process_heap.allocate_large(pages, std::max(alignment, Pages::size), use);
    if (taken.span == nullptr) return {};
    taken.span->offset = stagger(taken.span, size, alignment);
    taken.span->requested = size;
    return taken;
}

void* try_allocate_large(Request request) {
    const PageHeap::Taken taken = take_large_block(
        request.size, request.alignment, request.zeroed ? Heap::Use::zeroed : Heap::Use::plain);
    if (taken.span == nullptr) return nullptr;
    const Range block = taken.span->block();
    if (request.zeroed) clear(block, taken.dirty.intersection(block));
    return block.pointer();
}

void copy_sparsely(Address to, Range from, Range dirty) {
    const auto copy_run = [&](Range run, bool holds_data) {
        const Range target = Range::at(to + (run.begin - from.begin), run.size());
        if (holds_data) {
            memcpy(target.pointer(), run.pointer(), run.size());
        } else {
            clear_sparsely(target.intersection(dirty));
        }
    };
    if (from.size() < worth_a_search) return copy_run(from, true);
    for_each_run(from, copy_run);
}

}  // namespace pinmalloc::heap
