#include "malloc/core/large.h"

#include <cstring>

#include "malloc/core/this_thread.h"

namespace pinmalloc::heap {
namespace {

bool is_zero(Range range) {
    const auto* bytes = pointer_to<const unsigned char>(range.begin);
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, range.size() - 1) == 0;
}

// Parts `range` into runs of pages, and calls `visit(run, holds_data)` for each.
template <typename Visit>
void for_each_run(Range range, Visit visit) {
    const Bytes page = page_size();
    Range run{range.begin, range.begin};
    bool run_holds_data = false;
    while (run.end < range.end) {
        const Range next{run.end, std::min(align_up(run.end + 1, page), range.end)};
        const bool holds_data = !is_zero(next);
        if (holds_data != run_holds_data && !run.empty()) {
            visit(run, run_holds_data);
            run.begin = run.end;
        }
        run_holds_data = holds_data;
        run.end = next.end;
    }
    visit(run, run_holds_data);
}

}  // namespace

void* try_allocate_large(Request request) {
    const Bytes size = std::max<Bytes>(request.size, 1);
    // A few blocks in the bins may be all that keeps retained pages from joining.
    if (ThreadCache* cache = current_cache(); cache != nullptr && size >= 4_MiB &&
                                              process_heap.has_loans() &&
                                              !process_heap.retains(Pages::to_hold(size))) {
        EmptiedSpans emptied;
        cache->flush(emptied);
    }
    const Heap::Taken taken = process_heap.allocate(
        {Pages::to_hold(with_stagger(size, request.alignment)),
         std::max(request.alignment, Pages::size), request.zeroed ? Use::zeroed : Use::plain});
    if (taken.span == nullptr) return nullptr;
    void* block = place_block(taken.span, size, request.alignment);
    if (const Range dirty = taken.dirty.intersection(Range::at(block, size));
        request.zeroed && !dirty.empty())
        taken.span->is_dense ? void(memset(dirty.pointer(), 0, dirty.size()))
                             : clear_sparsely(dirty);
    return block;
}

void free_large(Span* span) {
    span->state = Span::State::cached;
    SpanCache& cache = process_heap.free(span);
    if (this_threads_bins != &no_bins) this_threads_bins->spans = &cache;
}

void clear_sparsely(Range range) {
    for_each_run(range, [&](Range run, bool holds_data) {
        if (holds_data) memset(run.pointer(), 0, run.size());
    });
}

void copy_sparsely(Address to, Range from, Range dirty) {
    for_each_run(from, [&](Range run, bool holds_data) {
        const Range target = Range::at(to + (run.begin - from.begin), run.size());
        holds_data ? void(memcpy(target.pointer(), run.pointer(), run.size()))
                   : clear_sparsely(target.intersection(dirty));
    });
}

}  // namespace pinmalloc::heap
