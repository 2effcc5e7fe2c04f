#pragma once

#include <span>

#include "base/units.h"

namespace pinmalloc::heap {

constexpr Bytes huge_page_size = 2_MiB;

// Chooses where the heap maps memory: upwards from one address, far from the kernel's own choices,
// and into the holes that unmapping left. So mappings merge and spans coalesce, yet no address
// space is reserved, which `ulimit -v` would count.
class AddressSpace {
  public:
    // Each hole costs a kernel mapping, of which a process gets 65,530.
    static constexpr std::size_t most_holes = 16'000;

    // Keeps a `gap` after the mapping vacant, for map_at(). Empty on failure.
    Range map(Bytes size, Bytes alignment, Bytes gap = 0);
    // Maps from `least` to `most` bytes where another mapping ends. Empty if there is no room.
    Range map_at(Address begin, Bytes least, Bytes most);

    bool is_vacant(Address end_of_mapping) const {
        return end_of_mapping == frontier_ || borders_a_hole({end_of_mapping, end_of_mapping});
    }
    bool has_gap_at(Address address) const;
    void end_gap(Address address);
    std::size_t hole_count() const { return hole_count_; }
    bool borders_a_hole(Range range) const;
    void note_unmapped(Range range) { add_hole({range}); }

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
    Address claim(Hole* hole_or_frontier, Bytes size);
    // If somebody else is in the way, the claim stands, so that the place is not tried again.
    Range map_claimed(Hole claimed, bool& in_the_way);
    void add_hole(Hole hole);
    void remove_hole(Hole* hole);

    Address frontier_ = 0;
    Hole* holes_ = nullptr;  // In order of address.
    std::size_t hole_count_ = 0;
};

}  // namespace pinmalloc::heap
