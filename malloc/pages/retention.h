#pragma once

#include <chrono>

#include "malloc/pages/pages.h"

namespace pinmalloc::heap {

// How much free memory the heap keeps. What the program takes back again and again stays, with its
// registrations; what it used once or twice goes back. Pure policy: it is told what happened, and
// when.
class Retention {
  public:
    using Time = std::chrono::milliseconds;

    struct Levels {
        Pages used;
        Pages retained;
    };

    // Kept for any program, without having been earned.
    static constexpr Pages allowance = Pages::in(32_MiB);

    // Kept however short of memory the job is, or each free would be a release.
    static constexpr Pages least_spare = Pages::in(4_MiB);

    // The most that a process with a footprint of `own` may keep, under a limit with so much `free`
    // and `used` by all. A rank that waits in a barrier cannot give anything back, so all ranks
    // together keep a quarter of what is free at most, and no single one over an eighth.
    static Pages spare(Bytes free, Bytes used, Pages own);

    void note_levels(Levels levels);
    // An allocation had to use pages that were not retained.
    void note_fresh(Pages pages, Time now);
    void note_released(Pages pages, Time now);

    // When the budget is next checked against what the program needed; never if none was earned.
    Time next_review() const {
        return earned_ + on_trial_ ? period_start_ + period() : Time::max();
    }
    void review(Pages retained, Time now);

    Pages budget(Pages used) const;

  private:
    Time period() const { return std::max<Time>(std::chrono::seconds(1), 2 * longest_cycle_); }

    Pages earned_;
    // Earned before there was a habit. It counts only up to the memory in use, which bounds the
    // loss.
    Pages on_trial_;
    Pages peak_used_;

    // Pages are counted, not followed one by one: any fresh page takes back a released one.
    Pages released_;
    // How often releasing was followed by taking back. Once may be chance; twice is a habit.
    unsigned round_trips_ = 0;
    bool released_last_ = false;
    Time last_release_{};

    // The swing of retained memory in this period is how much of it the program has used.
    Time period_start_{};
    Pages lowest_retained_;
    Pages highest_retained_;
    // A budget that was cut and then missed shows that the program's cycle is longer than a period.
    Time longest_cycle_{};
    Time cut_period_start_{};
};

}  // namespace pinmalloc::heap
