// Adds the layers that the environment or the program asks for. That happens in the process's first
// allocation, which may come long before our constructors, so that the layers see every block.
#pragma once

#include <atomic>

namespace pinmalloc::heap {

inline constinit std::atomic<bool> started{false};

// Does nothing yet if libc has not set up the environment.
[[gnu::cold]] void start();

inline void start_once() {
    if (!started.load(std::memory_order_relaxed)) [[unlikely]]
        start();
}

// For a call by a thread that has no cache.
[[gnu::cold]] void meet_thread();

// If we come after libc, has every call passed on to the process's allocator. api/ defines this.
bool stand_aside();

// compat/ptmalloc/ defines this.
void start_ptmalloc();

}  // namespace pinmalloc::heap
