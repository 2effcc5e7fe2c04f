// The second net, with PINMALLOC_CACHE_USERFAULTFD: a thread that the kernel tells of releases,
// those by inline system calls too.
//
// The releasing thread sleeps until the monitor has read its event. So the monitor first marks
// itself busy, which stops all hits, then reads, posts the release, and clears the mark. It takes
// no lock, never allocates and calls no back end, so it cannot be waiting for the thread that it
// keeps asleep.
#pragma once

#include "base/units.h"

namespace pinmalloc::cache::monitor {

// Does nothing unless the setting asks for it, or if it has been tried in this process.
void start();
void forget_in_child();

enum class Cover {
    refused,  // Another monitor has the range, or it is of a kind that none can have.
    partial,  // Its pages can also go in ways that only the hooks see; or there is no monitor.
    whole,
};

// Call it before the pages are pinned, with their entry in the registry.
Cover cover(Range range);

// The kernel tells of an unmapping only afterwards, when another thread may have mapped the same
// addresses again. So no hit is safe while this holds. It costs a system call.
bool may_have_unread_event();

// Returns once every release in the range is posted, if its addresses may be in use again.
void catch_up(Range range);

// The kernel tells of a madvise before the pages go, and not of its end. So a range in which no
// hook saw one coming counts as being released for a while.
bool may_be_discarding(Range range);

}  // namespace pinmalloc::cache::monitor
