// Diverts the system call instructions inside libc and the loader, which is the only way to see the
// calls that they make for themselves. Neighbours overwrite the *start* of the same functions, and
// end in syscall(), which is diverted too; so both hear, whoever comes first.
#pragma once

#include "base/failure.h"
#include "base/mutex.h"

namespace pinmalloc::hooks {

// A fork holds it too, or the child could be left with a half-written patch.
inline constinit Mutex patch_mutex{LockRank::patches};

// Gives the same answer every time; later calls only patch a neighbour that has come since. The
// patches stay for good.
Failure patch_libc();

bool libc_is_patched();

// Versions of libc open files in different ways. Tries each, and warns of one that passes the
// patches.
bool patches_see_files();

// Code that has got hold of libc's own functions calls them past our interposers, so that only a
// patch still sees it. Failing that, the PINMALLOC_SEES_* flags `at_stake` are dropped.
void note_bypass(unsigned at_stake);

// Until somebody watches for releases, bypasses are only remembered.
void start_patching_for_bypasses();

}  // namespace pinmalloc::hooks
