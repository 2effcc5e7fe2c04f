#pragma once

#include "base/mutex.h"
#include "base/relaxed.h"
#include "malloc/pages/retention.h"
#include "malloc/system/headroom.h"

namespace pinmalloc::heap {

// How much free memory all nodes and processors together may keep: what the program has earned,
// within what the job can spare and the bounds that its user has set.
class Budget {
  public:
    using Time = Retention::Time;

    // One node's pages, or the sum of all. What the per-CPU caches hold counts as used.
    struct Levels {
        Pages used;
        Pages retained;
        Pages marked;  // Free, but of no use until they are released.
        Pages fresh;   // Ever handed out without having been retained.
    };

    // What one call of free should release.
    struct Surplus {
        Pages pages;
        std::size_t most_spans = SIZE_MAX;  // A later call goes on.
    };

    void note_change(const Levels& before, const Levels& after);
    void note_released(Pages pages);
    // The kernel would not take these, so they are not offered again while they stay retained.
    void note_refused(Pages pages);

    // Capacity for per-CPU caches. Returns how much of it can be had.
    Pages grant(Pages wanted);
    void take_back(Pages granted);
    // The free memory wavers, and caches that have all they may should not be emptied for that.
    bool has_granted_too_much() const {
        const Pages most = most_granted_;
        return granted_ > most + most / 8;
    }

    bool exceeded() const { return exceeded_; }
    Surplus surplus();

    // Once a second, and sooner if much more is retained than when the headroom was last read.
    bool review_is_due(Time now) const { return now >= Time(next_review_); }
    void review_soon() { next_review_.change_to({}); }
    void review(Time now, std::optional<Headroom> headroom);
    bool needs_headroom() const { return needs_headroom_; }

    // Retains `least`, whatever the policy says. Unless `automatic`, only a trim releases.
    void override_policy(Pages least, bool automatic);
    bool is_automatic() const { return automatic_; }

    Pages peak_used() const { return peak_used_; }
    Pages fresh() const { return fresh_; }

    Mutex mutex;

  private:
    Pages ceiling() const;
    Pages for_caches() const;
    Pages margin() const;
    Pages allowed() const;
    void update();

    Levels levels_;
    Retention retention_;
    Pages least_;
    Pages refused_;
    Pages owed_;  // The part of the surplus that frees have just added.
    // As of the last reading of the headroom; and how much may be kept without another.
    Pages free_ = Pages::in(largest_request);
    Pages spare_ = free_;
    Pages unread_limit_ = Retention::least_spare;

    // These are read without the lock, and change seldom.
    alignas(64) Relaxed<bool> exceeded_;
    Relaxed<bool> automatic_{true};
    Relaxed<bool> needs_headroom_;
    Relaxed<Time> next_review_;
    Relaxed<Pages> granted_;
    Relaxed<Pages> most_granted_{Retention::least_spare};
    Relaxed<Pages> peak_used_;
    Relaxed<Pages> fresh_;
};

}  // namespace pinmalloc::heap
