#pragma once

#include <cstdint>

#include "base/units.h"

namespace pinmalloc::heap {

// A few pages of a block, which show later whether the program has used it densely. The kernel
// tells that of a page that came untouched. One that came resident gives itself away only by a
// change of its contents.
class Sample {
  public:
    enum class Reading : std::uint8_t {
        unused,
        written,
        touched,  // And yet all zeros, as after a memset or a registration.
    };

    constexpr Sample() = default;
    explicit Sample(Range block);

    explicit operator bool() const { return count_ != 0; }
    Range range() const { return Range::at(first_, count_ * stride_); }
    bool came_resident() const { return came_resident_; }

    // Before the program gets the block. Unless it `reads_as_zero`, this writes to it.
    void prepare_resident(bool reads_as_zero);
    // The block now ends there.
    void cut_at(Address end);

    // Through the kernel, as another thread may be protecting or freeing the block. Hold no lock.
    Reading read() const;

  private:
    static constexpr unsigned most_pages = 8;
    static constexpr Bytes page = 4_KiB;

    bool has_changed(Address at) const;

    Address first_ = 0;
    Bytes stride_ = 0;
    std::uint8_t count_ = 0;
    std::uint8_t filler_ = 0;
    bool came_resident_ = false;
};

}  // namespace pinmalloc::heap
