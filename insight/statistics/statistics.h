// When the statistics and the profile are written: at the start, as the heap's peak rises and the
// run gets longer, on request, and at exit. Nothing here does anything unless one of them is
// wanted.
#pragma once

#include "base/failure.h"

namespace pinmalloc::statistics {

void start();
// For heap::Host.
void observe();
// pinmalloc_write_profile(). Works in a signal handler.
Failure write_snapshot(const char* pattern);
// Call it from a destructor.
void finish_after_destructors();
void after_fork_in_child();

}  // namespace pinmalloc::statistics
