// The events of device memory, which UCP asks for whether or not there is a GPU.
#pragma once

#include "compat/ucm/abi.h"

namespace pinmalloc::ucm {

// Whether no such event will be missed from now on: the process has no GPU, or UCX has a module for
// each kind that it has, and that module's events now reach our handlers.
[[nodiscard]] bool start_relaying_device_events();

// Calls the handler for the device memory that exists already.
void tell_of_existing_device_memory(Callback* callback, void* argument);

// dlopen, after which UCX's modules hook the GPU's functions in the new objects too.
void* open_for_device_hooks(const char* file, int flags);

}  // namespace pinmalloc::ucm
