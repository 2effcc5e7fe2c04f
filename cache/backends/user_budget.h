// The kernel charges a ring's buffers to their user, across processes, and no process can make
// another drop what is idle. So the processes of one user keep count together, in a System V
// semaphore, from which the kernel takes a process's part when it ends.
#pragma once

#include "base/units.h"

namespace pinmalloc::cache::user_budget {

// Before each ring's first buffer, and after its last.
void join();
void leave();

// Works in a signal handler.
void charge(std::int64_t bytes);

// How much this process may have pinned, and still keep some of it idle.
Bytes allowance();

}  // namespace pinmalloc::cache::user_budget
