#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "base/clock.h"
#include "base/units.h"

namespace pinmalloc::statistics {

// The most that the heap had in use in each of a run's equal steps. When they are used up, the
// steps double in length, so a run of any length has 33 to 64 of them.
//
// It takes no thread. It relies on a look before the first call of the heap after next_look(): all
// that it has missed since then is a time in which the heap did not change.
class Timeline {
  public:
    // Returns whether the steps have doubled.
    bool look(Time elapsed, Bytes used, Bytes peak) {
        if (peak > peak_) most_used_[last_] = peak_ = peak;
        const Time old_step = step_;
        while (step_of(elapsed) >= most_used_.size()) join_pairs();
        for (; last_ < step_of(elapsed); ++last_) most_used_[last_ + 1] = used;
        most_used_[last_] = std::max(most_used_[last_], used);
        const Time gap = step_ / looks_per_step;
        next_look_ = (elapsed / gap + 1) * gap;
        return step_ != old_step;
    }

    Time next_look() const { return next_look_; }
    Time step() const { return step_; }
    std::span<const Bytes> most_used() const { return {most_used_.data(), last_ + 1}; }

  private:
    static constexpr int looks_per_step = 8;

    std::size_t step_of(Time elapsed) const { return elapsed / step_; }
    void join_pairs() {
        for (std::size_t i = 0; i <= last_ / 2; ++i)
            most_used_[i] = std::max(most_used_[2 * i], most_used_[std::min(2 * i + 1, last_)]);
        last_ /= 2;
        step_ *= 2;
    }

    std::array<Bytes, 64> most_used_{};
    std::size_t last_ = 0;
    Bytes peak_ = 0;
    Time step_ = std::chrono::milliseconds(8);
    Time next_look_{};
};

}  // namespace pinmalloc::statistics
