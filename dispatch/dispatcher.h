// The one road of a release: source -> dispatcher -> handlers -> kernel.
#pragma once

#include <cstddef>
#include <utility>

#include "base/guards.h"
#include "base/mutex.h"
#include "base/units.h"
#include "dispatch/gate.h"
#include "dispatch/subscribers.h"
#include "dispatch/watchers.h"

namespace pinmalloc {

// Brackets a release: handlers hear of it on construction, and of its end on destruction. Keeps
// errno, is no cancellation point, and works in a signal handler. Waits while the gate is closed.
class Report : Immovable {
  public:
    explicit Report(Range range, Whom whom = Whom::all);
    ~Report();

  private:
    void tell_newcomers(Whom whom);
    void tell_of_end();

    GateSection section_{gate::a_release};  // First: the subscribers may change during the wait.
    Range range_;
    std::uint64_t told_up_to_ = 0;  // The newest subscriber that has heard of this.
    bool tells_after_ = false;
};

// While this lives, the hooks under this thread skip `range`, since handlers have heard of it.
class AlreadyReported : Immovable {
  public:
    explicit AlreadyReported(Range range) : outer_(std::exchange(innermost_, range)) {}
    ~AlreadyReported() { innermost_ = outer_; }

    static bool covers(Range range) { return innermost_.contains(range); }

  private:
    static PINMALLOC_THREAD_LOCAL Range innermost_;
    Range outer_;
};

template <typename Release>
auto report_around(Range range, Release release) {
    PINMALLOC_ASSERT(held_locks.empty());  // Rule 2.
    const Report report(range);
    const AlreadyReported already_reported(range);
    return release(range);
}

// Rules 4 and 6: false while this thread defers, or is anywhere inside a Report or another
// section of the gate; and during a checkpoint by DMTCP.
bool heap_may_release();
void defer_begin();
void defer_end();

struct ReportCounts {
    std::size_t reports;
    Bytes bytes;
};
ReportCounts report_counts();

}  // namespace pinmalloc
