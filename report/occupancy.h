// Which threads are inside a handler, so that unregistering it can be final (rule 7). Entering
// takes no lock. Each library that includes this has its own stays.
#pragma once

#include <atomic>
#include <ctime>

#include "base/attributes.h"
#include "base/guards.h"

namespace pinmalloc::hooks {

struct Occupancy {
    // Calls under way. One that has unregistered its own handler moves from `inside` to `excused`.
    std::atomic<unsigned> inside{0};
    std::atomic<unsigned> excused{0};
    std::atomic<unsigned> waiters{0};

    bool deserted() const { return inside == 0 && excused == 0 && waiters == 0; }
    void forget_everyone() { inside = excused = waiters = 0; }
};

// This thread's stay in one handler. Stays nest when a handler causes a release. Begin it before
// looking whether the handler is still there: whoever unregisters clears before it counts.
class Stay : Immovable {
  public:
    explicit Stay(Occupancy& place) : place_(place) {
        ++place_.inside;
        innermost = this;
    }
    ~Stay() {
        innermost = outer_;
        --count();
    }

    // Returns whether this thread is in the handler.
    static bool excuse_own(Occupancy& place) {
        bool found = false;
        for (Stay* stay = innermost; stay != nullptr; stay = stay->outer_) {
            if (&stay->place_ != &place) continue;
            found = true;
            if (stay->excused_) continue;
            stay->excused_ = true;
            ++place.excused;
            --place.inside;
        }
        return found;
    }

    // Polling keeps every wake-up call off the path of a report.
    static void wait_for_others(Occupancy& place) {
        const NoCancellation no_cancellation;
        const bool from_within = excuse_own(place);
        while (place.inside != 0 || (!from_within && place.excused != 0)) {
            const timespec pause{.tv_sec = 0, .tv_nsec = 50'000};
            nanosleep(&pause, nullptr);
        }
    }

    // For a forked child that has forgotten everyone: the forking thread lives on.
    static void recount_own() {
        for (Stay* stay = innermost; stay != nullptr; stay = stay->outer_) ++stay->count();
    }

  private:
    std::atomic<unsigned>& count() { return excused_ ? place_.excused : place_.inside; }

    static inline PINMALLOC_THREAD_LOCAL Stay* innermost = nullptr;

    Occupancy& place_;
    Stay* const outer_ = innermost;
    bool excused_ = false;
};

}  // namespace pinmalloc::hooks
