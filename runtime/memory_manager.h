// The allocator that was built in. A manager_*.cc implements this for each choice of
// --with-memory-manager.
#pragma once

#include <pinmalloc/pinmalloc.h>

#include <cstddef>

#include "base/manager.h"
#include "base/units.h"
#include "dispatch/marks.h"

namespace pinmalloc::memory_manager {

enum class Role {
    in_charge,    // It serves the process's malloc, and reports its own releases.
    displaced,    // Another allocator serves malloc, so only hooks can see its releases.
    application,  // The application has promised to report them, through lam_handle_free.
    none,         // Registration must fail.
};

struct Standing {
    Role role;
    unsigned rules;  // The PINMALLOC_RULE_* flags that hold.
};

// At start-up.
void prepare();

// Starts reporting, if that takes a step. May be called any number of times, from any thread.
Standing start();

std::size_t counter(pinmalloc_counter_id id);

// Whether it has mapped every page of `range` past the hooks, and reports their release.
bool holds(Range range);

// Widens `pages` within `window`, over neighbours that a cache may pin unasked at no cost in
// memory. Empty where a registration must not grow: outside the bundled heap, for one.
Range pinnable_around(Range pages, Range window);

// Called before any range gets a mark, whether or not a handler is registered. Takes no lock.
void note_mark(Range range, Mark mark);
void note_event(Event event);

}  // namespace pinmalloc::memory_manager
