// Code that has got hold of libc's own functions calls them past our interposers, so that only a
// patch of libc still sees it.
#pragma once

namespace pinmalloc::hooks {

// If libc cannot be patched, the PINMALLOC_SEES_* flags `at_stake` are dropped.
void note_bypass(unsigned at_stake);

// Until somebody watches for releases, bypasses are only remembered.
void start_patching_for_bypasses();

}  // namespace pinmalloc::hooks
