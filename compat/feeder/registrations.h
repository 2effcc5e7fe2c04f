// Counts, for the statistics, the registrations that the stacks ask of libibverbs. Their own caches
// have no counter that a user can read.
#pragma once

#include "elf/image.h"

namespace pinmalloc::feeder {

// From now on. Call it as an ObjectListener is called.
void count_registrations_by(const elf::Image& image);

}  // namespace pinmalloc::feeder
