// When the statistics and the profile are written: at the start, as the heap's peak rises, and at
// exit. Nothing here does anything unless one of them is wanted.
#pragma once

namespace pinmalloc::runtime {

void start_statistics();
void update_statistics();
void finish_statistics();
void restart_statistics_in_child();

}  // namespace pinmalloc::runtime
