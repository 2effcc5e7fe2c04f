// Our other libraries, as libpinmalloc sees them: each says what it does around a fork, at a
// quiesce and for the checking mode.
#pragma once

#include <atomic>

#include "base/units.h"

namespace pinmalloc {

// It must live for ever once it has joined.
struct Participant {
    // One that joined later is called earlier. A signal handler may fork inside any lock.
    void (*before_fork)() = [] {};
    void (*after_fork_in_parent)() = [] {};
    void (*after_fork_in_child)() = [] {};
    // In the child, and in place of those three, if a signal handler has forked inside a fork.
    void (*after_nested_fork_in_child)() = [] {};

    // Called by each quiesce, after it has set `keep_nothing` and while the gate is still open: a
    // thread that is held back may own a lock that deregistering needs.
    void (*drop_idle)() = [] {};
    // Called by malloc_trim. Returns whether it has released anything.
    bool (*trim)() = [] { return false; };
    // The process has lost its pins. Other threads are stopped, perhaps inside a lock.
    void (*after_restart)() = [] {};
    // Whether this thread is inside one of its locks, which a signal handler has then interrupted.
    bool (*holds_lock)() = [] { return false; };
    // Whether a release would cost it a registration. A guess, which takes no lock.
    bool (*is_registered)(Range pages) = [](Range) { return false; };
    // Whether somebody has acquired a registration for any of these bytes, and not put it back.
    bool (*is_in_use)(Range bytes) = [](Range) { return false; };

    // A mapping can have one userfaultfd, and the program wants its own on this range.
    void (*step_aside)(Range range) = [](Range) {};
    // A private anonymous mapping is where the program wanted it, and still untouched. Only if it
    // is watched as its neighbours are does the kernel merge them, so that one mremap can take
    // both.
    void (*after_placed_mapping)(Range range) = [](Range) {};
    // The program is about to install a seccomp filter, or had done so when this joined.
    void (*note_own_filter)(bool reaches_other_threads) = [](bool) {};
    // This thread is about to end by syscall(SYS_exit), and may have no errno.
    void (*before_raw_exit)() = [] {};

    // Set until the resume. What becomes idle meanwhile must be dropped at once, in a section.
    std::atomic<bool> keep_nothing{false};
    Participant* next = nullptr;
};

// It may have joined already: a child that was forked inside a pthread_once runs it again.
void join(Participant& participant);

// The latest to join, which leads to all the others; or null.
Participant* newest_participant();

template <typename Visit>
void for_each_participant(Visit visit, Participant* first = newest_participant()) {
    for (Participant* each = first; each != nullptr; each = each->next) visit(*each);
}

// Of any of our libraries. Only a signal handler, or a wrapper of libc, can find this true.
bool this_thread_holds_a_lock();

// Gives each its turn, if this is a moment at which the heap may release.
bool trim_participants();

// It may be asked under any lock.
bool is_registered(Range pages);

// It stops every cache for a moment, but allocates nothing.
bool registration_in_use(Range bytes);

}  // namespace pinmalloc
