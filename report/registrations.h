// Lets the heap's checking mode ask the registration cache a question, with neither knowing the
// other.
#pragma once

#include <atomic>

#include "base/units.h"

namespace pinmalloc::hooks {

using InUseQuery = bool(Range bytes);
inline constinit std::atomic<InUseQuery*> in_use_query{nullptr};

// Whether somebody has acquired a registration for any of these bytes, and not put it back. It
// stops every cache for a moment, but allocates nothing.
inline bool registration_in_use(Range bytes) {
    InUseQuery* query = in_use_query;
    return query != nullptr && query(bytes);
}

}  // namespace pinmalloc::hooks

extern "C" void pinmalloc_private_answer_in_use(pinmalloc::hooks::InUseQuery* query);
