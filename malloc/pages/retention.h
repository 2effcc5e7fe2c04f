#pragma once

#include <chrono>

#include "malloc/pages/pages.h"

namespace pinmalloc::heap {

// How much free memory one node keeps. Pure policy: it is told what happened, and when.
//
// What glibc would keep stays in any case. Up to the allowance stays if the job has room for it.
// More is a loan: it is granted when released memory has been taken back, and ends when a whole
// period has not needed it.
class Retention {
  public:
    using Time = std::chrono::milliseconds;

    static constexpr Pages allowance = Pages::in(32_MiB);
    static constexpr Time period = std::chrono::milliseconds(1500);

    struct Limits {
        Pages least;  // These two are the user's.
        Pages most;
        Pages share;         // Of the job's room.
        unsigned nodes = 1;  // That share the allowance.
    };
    void set_limits(Limits limits) { limits_ = limits; }

    void note_block_freed(Pages block);
    // Only while there is a loan. What is retained has lain unused since the last of these.
    void note_free(Time now) { last_free_ = now; }
    void note_level(Pages retained);
    void note_fresh(Pages pages, Time now);
    // Without waiting for them to be missed. It ends as any loan does.
    void lend(Pages pages) { loan_ += pages; }
    void note_released(Pages pages, Time now);
    // The kernel did not take all of the surplus, so it is offered again only once it has grown.
    void note_refusal(Pages retained);
    // Returns whether a loan is being taken back, which needs another call soon.
    bool pass_time(Pages retained, Time now, bool is_listened_to);

    // Up to this level, nobody asks whether retained pages were, or will be, used densely.
    Pages unquestioned() const { return allowance / limits_.nodes; }
    bool is_tuned() const { return static_cast<bool>(limits_.least); }
    bool has_loan() const { return static_cast<bool>(loan_); }
    // What it would keep if the job had room; or nothing, if that is no more than glibc would.
    Pages wanted(unsigned nodes) const;
    Pages surplus(Pages retained) const;
    // What must go for so many fresh pages, so that retention does not raise the peak.
    Pages displaced(Pages fresh, Pages retained, Pages used) const;

  private:
    Pages like_glibc() const;
    Pages allowed() const;

    Limits limits_;
    Pages like_glibc_;
    Pages refused_;

    Pages loan_;
    Pages unneeded_;  // The part of the loan that is being taken back.
    // Pages are counted, not followed one by one: any fresh page takes back a released one.
    Pages released_;
    Time last_release_{};

    Time last_free_{};
    Time last_call_{};
    Time period_start_{};
    Pages lowest_;  // Of the retained pages, in this period.
    Pages highest_;
};

}  // namespace pinmalloc::heap
