// All that the heap asks of the kernel. Nothing here changes errno.
#pragma once

#include "base/pool.h"
#include "base/units.h"

namespace pinmalloc::heap::os {

// Calls that release nothing. They pass every hook, so they may be made under a lock.

// Takes back a mapping that nobody was given.
void cancel_map(Range range);
void advise_huge_pages(Range range, bool wanted);
Bytes resident_bytes(Range range);
bool is_mapped(Address address);
bool advise(Range range, int advice);
bool unprotect(Range range);
bool unlock(Range range);

// Releases. They go through libc, where other libraries watch and call back: hold no lock.

bool discard(Range range);
bool unmap(Range range);
bool map_afresh(Range range);

}  // namespace pinmalloc::heap::os
