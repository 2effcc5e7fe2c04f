// The second net: a thread that the kernel tells of releases through a userfaultfd, those by inline
// system calls too.
//
// The releasing thread sleeps until the monitor has read its event. So the monitor first marks
// itself busy, which stops all hits, then reads, posts the release, and clears the mark. It takes
// no lock, never allocates and calls no back end, so it cannot be waiting for the thread that it
// keeps asleep.
//
// The kernel tells of an unmapping only afterwards, when another thread may have mapped the same
// addresses again. The hooks notice that, unless this mapping is by an inline call too. So by
// default the monitor only adds to the hooks. With PINMALLOC_CACHE_USERFAULTFD=on it is *strict*:
// each hit first asks the kernel for unread events, and the monitor alone decides what is kept.
#pragma once

#include "base/units.h"

namespace pinmalloc::cache::monitor {

// Does nothing if it runs, is turned off, or has been refused in this process.
void start();
// Ends the thread, closes the descriptor and withdraws every entry. The next miss starts it again.
void stop();
void forget_in_child();

enum class Cover {
    refused,  // Nothing may be kept.
    partial,  // An entry may be kept if the hooks watch its pages.
    whole,
};

// Call it before the pages are pinned, with their entry in the registry.
Cover cover(Range range);

// For the hooks: see Participant.
void step_aside(Range range);
void follow_neighbours(Range mapping);
void note_own_filter(bool reaches_other_threads);

// For a strict monitor: no hit is safe while this holds. It costs a system call.
bool may_have_unread_event();

// Returns once every release in the range is posted, if its addresses may be in use again.
void catch_up(Range range);

// The kernel tells of a madvise before the pages go, and not of its end. So a range in which no
// hook saw one coming counts as being released for a while.
bool may_be_discarding(Range range);

}  // namespace pinmalloc::cache::monitor
