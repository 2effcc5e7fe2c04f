#pragma once

#include <cstdint>

#include "base/list.h"
#include "base/relaxed.h"
#include "malloc/pages/pages.h"

namespace pinmalloc::heap {

// A run of pages. The descriptor lives outside them, and is never unmapped: a stale pointer to one
// may be read, and is told from a current one by its state and range.
struct alignas(64) Span {
    enum class State : std::uint8_t {
        unused,     // The descriptor describes nothing.
        large,      // One block.
        slab,       // Small blocks of one size.
        cached,     // Free, and in a per-CPU cache or on its way from one.
        retained,   // Free, and backed by memory.
        unwanted,   // The same, but only until the next moment at which the heap may release.
        sparse,     // Free, and backed by memory only here and there.
        opened,     // Free and reads as zero, but shares a huge page with pages in use.
        clean,      // Free, reads as zero, and takes no memory.
        marked,     // Free, but has a mark that only a fresh mapping takes off.
        releasing,  // Was backed by memory, and is out of everybody's reach.
        unmapping,  // The same, but was clean.
    };

    Range range() const { return {begin, end}; }
    Pages pages() const { return Pages::in(end - begin); }
    bool is_large_block() const { return state == State::large; }
    Range block() const { return {begin + offset, end}; }

    Links<Span> links;
    Address begin = 0;
    Address end = 0;
    // Among large, slab and cached it changes without the page heap's lock.
    Relaxed<State> state;
    std::uint8_t node = 0;     // A descriptor belongs to one page heap for good.
    std::uint16_t offset = 0;  // Where in the first page a large block begins.
    std::uint8_t kind = 0;     // As which kind of block Density counts it.
    bool is_dense = false;     // Whether Density took it for one that will be filled.
    // What the program last asked of this block. The rest may be room to grow.
    Bytes requested = 0;
};

static_assert(sizeof(Span) == 64);

using SpanList = List<Span>;

}  // namespace pinmalloc::heap
