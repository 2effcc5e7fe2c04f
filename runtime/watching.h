// Rule 9: what can be seen in this process, and no handler where that is too little.
#pragma once

#include "base/failure.h"
#include "base/tally.h"
#include "dispatch/subscribers.h"

namespace pinmalloc::runtime {

// The flags of pinmalloc_coverage().
unsigned coverage();

// Starts watching for releases. Fails if those of the allocator in use cannot be seen.
Failure start_watching();

inline Failure watch_and_subscribe(const Subscriber& subscriber) {
    if (const Failure failure = start_watching()) return failure;
    if (const Failure failure = subscribe(subscriber)) return failure;
    process_tally.coverage = coverage();
    ++process_tally.handlers_registered;
    return {};
}

}  // namespace pinmalloc::runtime
