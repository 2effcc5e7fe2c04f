#pragma once

#include <span>

#include "base/units.h"

namespace pinmalloc::heap {

// A frame is the aligned addresses that a transparent huge page would fill.
constexpr Bytes frame_size = 2_MiB;

// Chooses where the heap maps memory: upwards from one random address, far from the kernel's own
// choices, and into the holes that unmapping left. So mappings merge and spans coalesce, yet no
// address space is reserved, which `ulimit -v` would count. It maps nothing itself.
class AddressSpace {
  public:
    // Each hole costs a kernel mapping, of which a process gets 65,530.
    static constexpr std::size_t most_holes = 16'000;

    // At least `size` bytes, up to a multiple of `boundary`. A `gap` after them is kept for
    // claim_at(). At the frontier they leave a hole of `room` before them, unless there is one.
    Range claim(Bytes size, Bytes boundary, Bytes gap = 0, Bytes room = 0);
    // From `least` to `most` bytes where another mapping ends. Empty if there is no room.
    Range claim_at(Address begin, Bytes least, Bytes most);
    // It was unmapped, or could not be mapped.
    void give_back(Range range) { add_hole({range}); }

    std::size_t hole_count() const { return hole_count_; }
    bool borders_a_hole(Range range) const;
    // Where the heap grows when no hole fits.
    Address frontier() const { return frontier_; }

  private:
    struct Hole {
        Range range;
        bool is_gap = false;  // Kept for the mapping before it.
    };

    std::span<Hole> holes() const { return {holes_, hole_count_}; }
    // The first hole that ends at `address` or after it.
    Hole* hole_from(Address address) const;
    Range cut(Hole* hole_or_frontier, Bytes size);
    void add_hole(Hole hole);
    void remove_hole(Hole* hole);

    Address frontier_ = 0;
    Hole* holes_ = nullptr;  // In order of address.
    std::size_t hole_count_ = 0;
};

}  // namespace pinmalloc::heap
