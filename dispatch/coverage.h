// The PINMALLOC_SEES_* flags that no longer hold, whatever the hooks found at their start.
#pragma once

namespace pinmalloc {

// For good. Subscribers hear of it as a release of `everywhere`, during which pinmalloc_coverage()
// already lacks the flags. Call it with no lock held.
void drop_coverage(unsigned flags);
unsigned dropped_coverage();

}  // namespace pinmalloc
