// What /proc tells of a process. These share a buffer, so only one thread may call them at a time.
#pragma once

#include <cstdint>

namespace pinmalloc::statistics {

// In ticks since the machine's start. 0 if the process is gone.
std::uint64_t start_time_of(int pid);

// The eldest of this process and its unbroken line of ancestors that were started with the same
// value of that variable.
int first_process_with(const char* variable, const char* value);

}  // namespace pinmalloc::statistics
