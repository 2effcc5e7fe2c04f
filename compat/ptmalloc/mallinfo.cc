// The heap's figures, in glibc's forms. To their readers it is one arena, and no block has a
// mapping of its own.
#include <malloc.h>

#include <cerrno>
#include <cstdio>

#include "base/attributes.h"
#include "base/guards.h"
#include "malloc/core/block_counts.h"
#include "malloc/pages/process_heap.h"

using namespace pinmalloc;
using namespace pinmalloc::heap;

// glibc has declared the wide form only since 2.33.
template <typename Field>
struct Figures {
    Field arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};

namespace {

// The narrow form wraps around, as glibc's does, which keeps differences right.
template <typename Field>
Figures<Field> figures() {
    const BlockCounts counts = count_all_blocks();
    const auto field = [](std::size_t value) { return static_cast<Field>(value); };
    return {.arena = field(counts.held),
            .ordblks = field(counts.retained.pieces),
            .smblks = field(counts.free_small.pieces),
            .hblks = 0,
            .hblkhd = 0,
            .usmblks = 0,
            .fsmblks = field(counts.free_small.bytes),
            .uordblks = field(counts.live),
            .fordblks = field(counts.held - counts.live),
            .keepcost = field(counts.retained.bytes)};
}

void print_total(FILE* stream, const char* type, BlockCounts::Count count) {
    fprintf(stream, "<total type=\"%s\" count=\"%zu\" size=\"%zu\"/>\n", type, count.pieces,
            count.bytes);
}

void print_totals(FILE* stream, const BlockCounts& counts, const Heap::Usage& usage,
                  bool of_process) {
    print_total(stream, "fast", counts.free_small);
    print_total(stream, "rest", counts.retained);
    if (of_process) print_total(stream, "mmap", {});
    fprintf(stream,
            "<system type=\"current\" size=\"%zu\"/>\n<system type=\"max\" size=\"%zu\"/>\n"
            "<aspace type=\"total\" size=\"%zu\"/>\n<aspace type=\"mprotect\" size=\"%zu\"/>\n",
            counts.held, std::max(counts.held, usage.peak_used), usage.mapped, usage.mapped);
}

}  // namespace

PINMALLOC_REPLACEABLE Figures<std::size_t> wide_mallinfo() asm("mallinfo2");
PINMALLOC_REPLACEABLE Figures<int> narrow_mallinfo() asm("mallinfo");
PINMALLOC_EXPORT Figures<int> libc_mallinfo() asm("__libc_mallinfo");

Figures<std::size_t> wide_mallinfo() { return figures<std::size_t>(); }
Figures<int> narrow_mallinfo() { return figures<int>(); }
Figures<int> libc_mallinfo() { return figures<int>(); }

PINMALLOC_REPLACEABLE void malloc_stats() noexcept {
    const NoCancellation no_cancellation;
    const BlockCounts counts = count_all_blocks();
    flockfile(stderr);
    for (const char* heading : {"Arena 0", "Total (incl. mmap)"}) {
        fprintf(stderr, "%s:\nsystem bytes     = %10zu\nin use bytes     = %10zu\n", heading,
                counts.held, counts.live);
    }
    fprintf(stderr, "max mmap regions = %10d\nmax mmap bytes   = %10d\n", 0, 0);
    funlockfile(stderr);
}

PINMALLOC_REPLACEABLE int malloc_info(int options, FILE* stream) noexcept {
    if (options != 0) return errno = EINVAL;  // glibc returns the number itself, not -1.
    const NoCancellation no_cancellation;
    const BlockCounts counts = count_all_blocks();
    const Heap::Usage usage = process_heap.usage();
    fputs("<malloc version=\"1\">\n<heap nr=\"0\">\n<sizes>\n", stream);
    for (SizeClass size_class = 0; size_class < class_count; ++size_class) {
        const std::size_t count = counts.free_by_class[size_class];
        if (count == 0) continue;
        const Bytes size = block_size(size_class);
        fprintf(stream, "  <size from=\"%zu\" to=\"%zu\" total=\"%zu\" count=\"%zu\"/>\n",
                size_class == 0 ? 1 : block_size(size_class - 1) + 1, size, count * size, count);
    }
    fputs("</sizes>\n", stream);
    print_totals(stream, counts, usage, false);
    fputs("</heap>\n", stream);
    print_totals(stream, counts, usage, true);
    fputs("</malloc>\n", stream);
    return 0;
}
