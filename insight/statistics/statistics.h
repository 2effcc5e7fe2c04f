// When the statistics and the profile are written: at the start, as the heap's peak rises, and at
// exit. Nothing here does anything unless one of them is wanted.
#pragma once

namespace pinmalloc::statistics {

void start();
void update();
void finish();
void after_fork_in_child();

}  // namespace pinmalloc::statistics
