#pragma once

#include <array>
#include <cstdint>

#include "malloc/system/kernel_file.h"

namespace pinmalloc::heap {

// Which anonymous pages were ever touched. mincore would not do: it takes swapped pages for
// untouched ones, and systemd's filter for services kills its caller.
class Residency {
  public:
    Residency();

    // Without /proc, every page counts as touched.
    bool is_known() const { return known_; }

    // If not, the page reads as zero. Quickest for rising addresses up to `end`.
    bool is_touched(Address address, Address end);
    Bytes touched_bytes(Range range);

  private:
    KernelFile file_{"/proc/self/pagemap"};
    bool known_ = true;
    Range loaded_;
    std::array<std::uint64_t, 256> entries_;
};

}  // namespace pinmalloc::heap
