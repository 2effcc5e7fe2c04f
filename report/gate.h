// The checkpoint gate, as seen by those who pass it. Our other libraries include this too.
#pragma once

#include <atomic>

#include "base/guards.h"

namespace pinmalloc::hooks {

// Something that keeps idle registrations. It must live for ever once it has joined.
struct GateParticipant {
    // Called by each quiesce, after it has set `keep_nothing` and while the gate is still open: a
    // thread that is held back may own a lock that deregistering needs.
    void (*drop_idle)() = nullptr;
    // Set until the resume. What becomes idle meanwhile must be dropped at once, in a section.
    std::atomic<bool> keep_nothing{false};
    GateParticipant* next = nullptr;
};

}  // namespace pinmalloc::hooks

extern "C" {
void pinmalloc_private_gate_enter(const char* what);
void pinmalloc_private_gate_leave();
void pinmalloc_private_gate_join(pinmalloc::hooks::GateParticipant* participant);
}

namespace pinmalloc::hooks {

// Work that a checkpoint must not cut in two. It may have to wait, so begin it before taking any
// lock. Sections nest, keep errno and work in a signal handler. The heap releases nothing in one.
// The thread must not be cancelled in one.
class GateSection : Immovable {
  public:
    // `what` lives for ever. A quiesce that runs out of time names it.
    explicit GateSection(const char* what) { pinmalloc_private_gate_enter(what); }
    ~GateSection() { pinmalloc_private_gate_leave(); }
};

// The rest is for libpinmalloc alone.
namespace gate {

bool this_thread_is_inside();

// For the one thread that quiesces, which passes even while the gate is closed.
void close();
void open();
bool anyone_held_back();

// For a forked child, where only the calling thread lives on.
void forget_other_threads();

}  // namespace gate
}  // namespace pinmalloc::hooks
