#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "malloc/small/size_classes.h"

namespace pinmalloc::heap::check {

// What last happened to a block that began at an address.
enum class Status : std::uint8_t { unseen, live, quarantined, given_back };

// Two bits for each address at which a block can begin, out of reach of stray writes. Takes no
// lock. It must lie in zeroed memory, of which it touches little.
class Shadow {
  public:
    // Must have succeeded for an address before exchange(). False if memory has run out.
    bool cover(Address block);

    Status status(Address block) const;
    Status exchange(Address block, Status status);

  private:
    using Cell = std::atomic<std::uint8_t>;

    static constexpr Bytes cell_reach = 4 * least_alignment;
    static constexpr Bytes leaf_reach = 256_MiB;
    static constexpr Bytes reach = Bytes{1} << 48;

    static unsigned shift_of(Address block) { return block % cell_reach / least_alignment * 2; }
    Cell* cell_of(Address block) const;

    std::array<std::atomic<Cell*>, reach / leaf_reach> leaves_;
};

}  // namespace pinmalloc::heap::check
