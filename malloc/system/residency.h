#pragma once

#include <array>
#include <cstdint>

#include "base/kernel_file.h"

namespace pinmalloc::heap {

// Which anonymous pages were ever touched. The answer may be wrong, so only policy may rest on it.
// mincore would not do: systemd's filter for services kills its caller.
class Residency {
  public:
    Residency();

    // Without /proc, or after a change of user, every page counts as touched.
    bool is_known() const { return known_; }

    // Quickest for rising addresses up to `end`.
    bool is_touched(Address address, Address end);

  private:
    KernelFile file_{"/proc/thread-self/pagemap"};
    bool known_ = true;
    Range loaded_;
    std::array<std::uint64_t, 256> entries_;
};

}  // namespace pinmalloc::heap
