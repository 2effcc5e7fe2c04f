#pragma once

namespace pinmalloc::hooks {

// At start-up.
void start_watching_unloads();

// Called before any dlopen: the objects that are loaded at the first call are never unloaded.
void note_permanent_objects();

// See Host.
void* loader_hook(const char* name);

}  // namespace pinmalloc::hooks
