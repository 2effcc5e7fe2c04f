// The slow half of an acquire: make room, register, and check that no release came between.
#pragma once

#include "cache/core/entry.h"
#include "cache/core/lanes.h"

namespace pinmalloc::cache {

// Needs the lease's lane, or the lanes stopped.
inline void describe(Lease& lease, pinmalloc_registration& registration) {
    const Entry& entry = *lease.entry;
    registration = {entry.key, entry.range().pointer(), entry.range().size(), &lease, lease.serial};
}

// Returns 0, or -1 with the error set.
int acquire_slowly(Cache& cache, const Request& request, pinmalloc_registration& registration);

}  // namespace pinmalloc::cache
