#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "cache/core/entry.h"

namespace pinmalloc::cache {

// Releases by those who may not take the registry's lock, for its next holder to apply.
//
// A poster claims a place, fills it, and then marks it as posted. The collector frees only places
// that it has seen posted. When none is free, one last bit stands for the whole address space.
class PostedReleases {
  public:
    void post(Range range) {
        unsigned place = 0;
        while (place < overflow && (claimed_.fetch_or(bit(place)) & bit(place)) != 0) ++place;
        if (place < overflow) ranges_[place] = range;
        posted_ |= bit(place);
    }

    void collect(auto visit) {
        const std::uint64_t posted = posted_.exchange(0);
        for (std::uint64_t left = posted; left != 0; left &= left - 1) {
            const unsigned place = std::countr_zero(left);
            visit(place == overflow ? all_addresses : ranges_[place]);
        }
        claimed_ &= ~posted;
    }

  private:
    static constexpr unsigned overflow = 63;
    static constexpr std::uint64_t bit(unsigned place) { return std::uint64_t{1} << place; }

    std::atomic<std::uint64_t> posted_{0};
    std::atomic<std::uint64_t> claimed_{0};
    std::array<Range, overflow> ranges_{};
};

}  // namespace pinmalloc::cache
