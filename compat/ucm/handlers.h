// The handlers, in order of priority. Calling them takes no lock, so it works in a signal handler,
// and a handler may change the table.
#pragma once

#include <climits>

#include "base/units.h"
#include "compat/ucm/abi.h"

namespace pinmalloc::ucm {

struct Priorities {
    int lowest;
    int highest;
};
inline constexpr Priorities before_the_call{INT_MIN, -1};
inline constexpr Priorities after_the_call{0, INT_MAX};
inline constexpr Priorities any_priority{INT_MIN, INT_MAX};

Status add_handler(Events events, int priority, Callback* callback, void* argument);

// Returns once no other thread is in the callback with this argument.
void remove_handler(Events events, Callback* callback, void* argument);

bool anyone_wants(Events events);

// Handlers of equal priority run in the order in which they came. Keeps errno.
void dispatch(Events type, Event& event, Priorities priorities);

// For on::vm_mapped and on::vm_unmapped.
void dispatch(Events type, Range range);

}  // namespace pinmalloc::ucm
