#pragma once

namespace pinmalloc::hooks {

// At start-up, on the main thread.
void start_watching_threads();

// With SIGEV_THREAD libc starts a thread past our pthread_create, and that thread begins by freeing
// its arguments. So the heap calls this for a thread that is new to it. Standing in front of
// timer_create instead would unversion it, and a library that is loaded late would get its old ABI.
void watch_own_stack();

}  // namespace pinmalloc::hooks
