// Where the caches meet the rest of the process: reports, fork, the gate and the checking mode.
#pragma once

namespace pinmalloc::cache {

struct Sight {
    bool sees_releases = false;
    bool reports_are_unlocked = false;
};

// One subscription serves every cache. It begins with the first, and never ends.
Sight join_process();

}  // namespace pinmalloc::cache
