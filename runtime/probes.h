// Quick checks, before the first registration, that nothing stands between a release and the hooks.
#pragma once

#include "base/failure.h"

namespace pinmalloc::runtime {

// Whether munmap and its kin, as the program would call them, arrive.
Failure probe_mappings();

// Whether the allocator that serves malloc in our place releases through libc.
Failure probe_foreign_allocator();

}  // namespace pinmalloc::runtime
