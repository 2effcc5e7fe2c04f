#pragma once

#include <array>

#include "base/units.h"

namespace pinmalloc::heap {

constexpr Bytes huge_page_size = 2_MiB;

// Chooses where the heap maps memory: upwards from one address, far from the kernel's own choices,
// and into the holes that unmapping left. So mappings merge and spans coalesce, yet no address
// space is reserved, which `ulimit -v` would count.
class AddressSpace {
  public:
    // Empty on failure.
    Range map(Bytes size, Bytes alignment);

    // Each hole costs a kernel mapping, so their number is limited.
    std::size_t room_for_holes() const { return holes_.size() - hole_count_; }
    bool borders_a_hole(Range range) const;
    void note_unmapped(Range range);

    // Where the heap grows when no hole fits.
    Address frontier() const { return frontier_; }

  private:
    Address claim(Bytes size);
    void remove_hole(Range* hole) { *hole = holes_[--hole_count_]; }

    Address frontier_ = 0;
    std::array<Range, 256> holes_{};
    std::size_t hole_count_ = 0;
};

}  // namespace pinmalloc::heap
