#pragma once

#include "base/relaxed.h"
#include "malloc/pages/retention.h"

namespace pinmalloc::heap {

// A cache's registration grows only over resident pages, so in a growing heap each new buffer would
// need one of its own. While registrations keep running into untouched pages, the heap therefore
// backs its next pages ahead of need, wherever it would risk a huge page. Pure policy.
//
// Bounds: the frame that it enters; and beyond that no more than the registration would have
// reached, nor than an eighth of what is in use. It ends one period after the last such
// registration.
class Lead {
  public:
    using Time = Retention::Time;

    void note_shortfall(Pages reach, Time now) {
        reach_ = reach;
        until_ = now + Retention::period;
    }

    // Most programs have no cache, and never read the clock for this.
    bool is_wanted(Time (*now)()) const { return Pages(reach_) && now() < Time(until_); }
    Pages beyond_frame(Pages used) const { return std::min<Pages>(reach_, used / 8); }

  private:
    Relaxed<Pages> reach_;
    Relaxed<Time> until_;
};

}  // namespace pinmalloc::heap
