#pragma once

#include <array>
#include <atomic>
#include <bit>

#include "malloc/core/allocator.h"

namespace pinmalloc::heap::check {

// Keeps freed blocks from being used again for a while, filled with a pattern, and ends the program
// when it finds that changed. There is a ring for each power of two, so large blocks do not push
// small ones out. Whoever swaps a block out of its slot owns it: there is no lock for a fork to
// copy. Functions that return a block pass it to the caller, and return null for none.
// It must lie in zeroed memory.
class Quarantine {
  public:
    static constexpr Bytes largest_block = 64_MiB;

    // Returns the block that has to make room.
    void* add(Range block, Caller freed_by);

    // Looks at the start of the newest block of about this size, which a heap with no checks would
    // have handed out now. That finds most stale writes soon after they were made.
    void* glance_at_newest(Bytes size);

    template <typename Take>
    void empty(Take take) {
        for (Ring& ring : rings_) {
            for (std::size_t i = 0; i < std::min(ring.added.load(), length_of(ring)); ++i) {
                if (void* block = replace(ring.slots[i], nullptr, {})) take(block);
            }
        }
    }

  private:
    static constexpr Bytes bytes_per_ring = 4_MiB;
    static constexpr std::size_t longest_ring = 16384;

    struct Slot {
        std::atomic<void*> block;
        std::atomic<const void*> freed_by;
    };

    struct Ring {
        std::atomic<std::size_t> added;
        std::array<Slot, longest_ring> slots;
    };

    Ring& ring_for(Bytes size) { return rings_[std::bit_width(size - 1)]; }
    std::size_t length_of(const Ring& ring) const {
        return std::clamp<std::size_t>(bytes_per_ring >> (&ring - rings_.data()), 1, longest_ring);
    }
    static void* replace(Slot& slot, void* block, Caller freed_by);

    std::array<Ring, std::bit_width(largest_block)> rings_;
};

}  // namespace pinmalloc::heap::check
