// The sampling heap profiler. docs/statistics.md says what it records.
#pragma once

#include "insight/profile/file.h"
#include "malloc/core/allocator.h"

namespace pinmalloc::profile {

// Turns on heap::sampling, for good. Call it before any layer is added.
void start();

// For heap::Host.
void* allocate(heap::Request request, heap::Caller caller);
void* reallocate(void* block, Bytes size, heap::Caller caller);
void before_free(const void* block);

// A subscriber's function for the end of a release. Works in a signal handler.
void after_release(void* address, std::size_t length, void* context);

void write(Output& output, Comment comment, Moment moment);

void after_fork_in_child();

}  // namespace pinmalloc::profile
