// A thread of our own that the program does not notice. It takes no signal, and its end releases
// nothing, so no handler runs on it.
//
// libc ends a process with its last thread, and would count this one. So it has *keepers*: the
// thread that loaded the library, and those that have called keep(). The last of them to end stops
// it, and waits for it.
#pragma once

namespace pinmalloc::cache::side_thread {

// One at a time. `stop` must make `run` return, and call join(). Returns 0 or an errno value.
int start(void* (*run)(void*), void (*stop)());
void join();

// False if this thread's end could not be noticed.
bool keep();

// For a thread that ends past libc, which then runs no destructor.
void before_raw_exit();

void forget_in_child();

}  // namespace pinmalloc::cache::side_thread
