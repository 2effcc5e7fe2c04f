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
        sparse,      // The program has begun, and has left nearly all of it alone.
        unfinished,  // It has not begun, or has got part of the way.
        written,
        touched,  // And yet all zeros, as after a memset or a registration.
    };

    constexpr Sample() = default;
    explicit Sample(Range block);

    explicit operator bool() const { return count_ != 0; }
    // Holds all its pages but the block's first, which shows only whether the program has begun.
    Range range() const { return {first_, first_ + count_ * stride_}; }
    bool came_resident() const { return came_resident_; }

    // Before the program gets the block. Unless it `reads_as_zero`, this writes to it.
    void prepare_resident(bool reads_as_zero);
    // The block now ends there.
    void cut_at(Address end);

    // Through the kernel, as another thread may be protecting or freeing the block. Hold no lock.
    Reading read() const;

  private:
    static constexpr unsigned most_pages = 16;
    static constexpr Bytes page = 4_KiB;

    Address page_at(unsigned index) const { return align_down(first_ + index * stride_, page); }
    bool has_changed(Address at) const;

    Address head_ = 0;
    Address first_ = 0;
    Bytes stride_ = 0;
    std::uint8_t count_ = 0;
    std::uint8_t filler_ = 0;
    bool came_resident_ = false;
};

}  // namespace pinmalloc::heap
