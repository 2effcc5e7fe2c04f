// UCX, Open MPI and libfabric find "libc's munmap" with dlsym(RTLD_NEXT), which gives them ours if
// they come first. They would then patch ours, and miss whatever libc calls for itself.
#pragma once

#include "elf/object.h"

namespace pinmalloc::hooks {

// At start-up.
void withdraw_if_late();

// Before the heap starts. A preloaded tool's wrapper may allocate, so the functions that the heap
// calls under its locks, or to start, are bound straight to libc.
void bind_past_tools();

bool is_neighbour(const elf::Object& object);

// Whether another library has hooked libc's munmap or madvise, or has a userfaultfd. Takes no lock.
bool others_listen();

// At start-up. Tells the heap when liburing is loaded, whose system calls no hook sees.
void start_watching_for_rings();

// In its `reloc` mode UCX can put its own allocator into every relocation, at any time.
bool ucx_serves_malloc();

// 0 unless it does. This trusts the two words before the block, which must be readable.
std::size_t size_of_ucx_block(const void* block);

// What dlsym(RTLD_NEXT, name) should tell the neighbour at `caller`, where libc says `found`. That
// is also null if libc cannot be asked on its behalf.
void* answer_for_neighbour(const void* caller, const char* name, void* found);

}  // namespace pinmalloc::hooks
