// What the cache remembers of releases.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <span>

#include "base/units.h"

namespace pinmalloc::cache {

constexpr Range everywhere{0, UINTPTR_MAX};

// Releases that have been reported, but have not ended.
class OpenReleases {
  public:
    // These three need the writer's lock.
    void begin(Range range) {
        if (count_ == ranges_.size()) return begin_unlisted();
        ranges_[count_++] = range;
    }
    void end(Range range) {
        const auto listed = std::span(ranges_).first(count_);
        const auto found = std::find(listed.begin(), listed.end(), range);
        if (found == listed.end()) return end_unlisted();
        *found = ranges_[--count_];
    }
    bool may_touch(Range range) const {
        return unlisted_ != 0 || std::any_of(ranges_.begin(), ranges_.begin() + count_,
                                             [&](Range open) { return open.overlaps(range); });
    }

    // These need none, and stand for a release that may be anywhere.
    void begin_unlisted() { ++unlisted_; }
    void end_unlisted() {
        // A child that was forked inside a release hears only its end.
        unsigned count = unlisted_;
        while (count != 0 && !unlisted_.compare_exchange_weak(count, count - 1)) {
        }
    }

  private:
    std::array<Range, 64> ranges_{};
    std::size_t count_ = 0;
    std::atomic<unsigned> unlisted_{0};
};

// Releases by signal handlers that interrupted the cache's lock. There is no hit while one waits.
class Mailbox {
  public:
    bool empty() const { return posted_.load(std::memory_order_acquire) == 0; }

    void post(Range range) {
        for (unsigned slot = 0; slot < overflow; ++slot) {
            if ((claimed_.fetch_or(bit(slot)) & bit(slot)) != 0) continue;
            ranges_[slot] = range;
            posted_ |= bit(slot);
            return;
        }
        posted_ |= bit(overflow);
    }

    // Needs the lanes stopped.
    template <typename Visit>
    void collect(Visit visit) {
        const std::uint32_t posted = posted_.exchange(0);
        for (std::uint32_t left = posted; left != 0; left &= left - 1) {
            const unsigned slot = std::countr_zero(left);
            visit(slot == overflow ? everywhere : ranges_[slot]);
        }
        claimed_ &= ~posted;
    }

  private:
    static constexpr unsigned overflow = 31;
    static constexpr std::uint32_t bit(unsigned slot) { return std::uint32_t{1} << slot; }

    std::atomic<std::uint32_t> posted_{0};
    std::atomic<std::uint32_t> claimed_{0};
    std::array<Range, overflow> ranges_{};
};

}  // namespace pinmalloc::cache
