#pragma once

namespace pinmalloc::hooks {

// At start-up, before any dlopen, and once libc is patched. The first call that can see unloads
// counts.
void start_watching_unloads();

// Of the objects that were loaded by then. It waits for the first watcher, as most processes have
// none.
void record_first_objects();

// See Host.
void* loader_hook(const char* name);

}  // namespace pinmalloc::hooks
