#pragma once

#include <atomic>

#include "base/list.h"
#include "malloc/small/bitmap.h"
#include "malloc/small/size_classes.h"

namespace pinmalloc::heap {

// The live blocks that a slab held when it was reformatted for another size class. They stay where
// they are, and the new blocks that they overlap are out of use until they are freed.
//
// All but begins_at() needs the lock of the slab's heap. Whoever holds a live block may ask that
// without it: the block's own bit is set before the slab's tag changes, and stays until its free.
class Survivors {
  public:
    static constexpr Bytes reach = Bitmap::size * least_alignment;

    void reset(Address slab) { *this = {}, base_ = slab; }

    Bytes bytes() const { return bytes_; }

    bool begins_at(Address address) const {
        const std::size_t at = granule(address);
        const Bitmap::Word word =
            __atomic_load_n(&starts_.words[at / Bitmap::word_bits], __ATOMIC_RELAXED);
        return (word & Bitmap::bit(at)) != 0 && address % least_alignment == 0;
    }
    bool overlap(Range range) const {
        return covered_.any(granule(range.begin), granule(range.end));
    }

    // Empty if no survivor holds `address`.
    Range around(Address address) const {
        std::size_t first = granule(address);
        if (!covered_.test(first)) return {};
        std::size_t end = first + 1;
        while (!starts_.test(first)) --first;
        while (end < Bitmap::size && covered_.test(end) && !starts_.test(end)) ++end;
        return {base_ + first * least_alignment, base_ + end * least_alignment};
    }

    void add(Range block) {
        covered_.set(granule(block.begin), granule(block.end));
        flip_start(block);
        bytes_ += block.size();
    }
    void remove(Range block) {
        covered_.clear(granule(block.begin), granule(block.end));
        flip_start(block);
        bytes_ -= block.size();
    }

    template <typename Visit>
    void for_each(Visit visit) const {
        starts_.for_each(true, Bitmap::size,
                         [&](std::size_t at) { visit(around(base_ + at * least_alignment)); });
    }

    Links<Survivors> links;

  private:
    std::size_t granule(Address address) const { return (address - base_) / least_alignment; }

    void flip_start(Range block) {
        Bitmap::Word& word = starts_.word_of(granule(block.begin));
        __atomic_store_n(&word, word ^ Bitmap::bit(granule(block.begin)), __ATOMIC_RELAXED);
    }

    Address base_ = 0;
    Bytes bytes_ = 0;
    Bitmap starts_;
    Bitmap covered_;
};

}  // namespace pinmalloc::heap
