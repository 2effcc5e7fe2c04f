// Rule 9: what can be seen in this process, and no handler where that is too little.
#pragma once

#include "report/failure.h"
#include "report/subscribers.h"

namespace pinmalloc::hooks {

// The flags of pinmalloc_coverage().
unsigned coverage();

// Starts watching for releases. Fails if those of the allocator in use cannot be seen.
Failure start_watching();

// Some code has got hold of libc's own functions, so interposing no longer sees everything. If libc
// cannot be patched instead, coverage() no longer claims these PINMALLOC_SEES_* flags.
void note_bypass(unsigned at_stake);

inline Failure watch_and_subscribe(const Subscriber& subscriber) {
    if (const Failure failure = start_watching()) return failure;
    return subscribe(subscriber);
}

}  // namespace pinmalloc::hooks
