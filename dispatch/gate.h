// The checkpoint gate, as seen by those who pass it.
#pragma once

#include "base/guards.h"

namespace pinmalloc {

struct ThreadRecord;

namespace gate {

inline constexpr char a_release[] = "a release";  // NOLINT(*-avoid-c-arrays): has one address

// `what` lives for ever. A quiesce that runs out of time names it.
ThreadRecord& enter(const char* what);
void leave();
bool this_thread_is_inside();

// For the one thread that quiesces, which passes even while the gate is closed.
void close();
void open();
bool anyone_held_back();
bool anyone_inside();

void look_for_dmtcp();
void disable_checkpoints();
void enable_checkpoints();
// For good. DMTCP wraps free, dlclose and others, and takes no checkpoint while a thread is in a
// wrapper. A release that waited there would hold up the checkpoint that the quiesce is for.
void let_releases_pass();
bool anyone_releasing();

void after_fork_in_child();

}  // namespace gate

// While this lives, DMTCP does not stop the thread. Its own thread allocates while the others are
// stopped, so none may be stopped with a lock of the heap. These nest, and keep errno.
struct NoCheckpoint : Immovable {
    NoCheckpoint() { gate::disable_checkpoints(); }
    ~NoCheckpoint() { gate::enable_checkpoints(); }
};

// Work that a checkpoint must not cut in two. It may have to wait, so begin it before taking any
// lock. Sections nest, keep errno and work in a signal handler. The heap releases nothing in one.
// The thread must not be cancelled in one.
class GateSection : Immovable {
  public:
    explicit GateSection(const char* what) : record(gate::enter(what)) {}
    ~GateSection() { gate::leave(); }

    ThreadRecord& record;
};

}  // namespace pinmalloc
