#pragma once

#include <atomic>
#include <cstdint>

#include "base/list.h"
#include "malloc/pages/pages.h"

namespace pinmalloc::heap {

// A run of pages. The descriptor lives outside them, and is never unmapped: a stale pointer to one
// may be read, and is told from a current one by its state and range.
struct alignas(64) Span {
    enum class State : std::uint8_t {
        unused,     // The descriptor describes nothing.
        large,      // One block.
        slab,       // Small blocks of one size.
        retained,   // Free, and backed by memory.
        clean,      // Free, and reads as zero.
        marked,     // Free, but has a mark that only a fresh mapping takes off.
        releasing,  // Was retained, and is out of everybody's reach.
        unmapping,  // The same, but was clean.
    };

    Range range() const { return {begin, end}; }
    Pages pages() const { return Pages::in(end - begin); }
    bool is_large_block() const { return state == State::large && !shelved; }

    Links<Span> links;
    Address begin = 0;
    Address end = 0;
    State state = State::unused;
    // A large block that is free again. Unlike the state, this changes without the heap's lock.
    std::atomic<bool> shelved{false};
};

static_assert(sizeof(Span) == 64);

using SpanList = List<Span>;

}  // namespace pinmalloc::heap
