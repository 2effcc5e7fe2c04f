#pragma once

namespace pinmalloc::hooks {

// At start-up, on the main thread.
void start_watching_threads();

// With SIGEV_THREAD libc starts a thread past our pthread_create, and that thread begins by freeing
// its arguments. So the heap calls this for a thread that is new to it. Standing in front of
// timer_create instead would unversion it, and a library that is loaded late would get its old ABI.
void watch_own_stack();

// Has this thread's stack count as watched, if its end will be reported. The first call allocates.
void record_own_stack();

// For a thread that ends by the system call, and so runs no destructor. Only if it is watched.
void report_own_stack();

// In a forked child.
void forget_other_threads_stacks();

}  // namespace pinmalloc::hooks
