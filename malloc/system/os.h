// All that the heap asks of the kernel. Nothing here changes errno.
#pragma once

#include "base/pool.h"
#include "base/units.h"

namespace pinmalloc::heap::os {

// Calls that release nothing. They pass every hook, so they may be made under a lock.

// At `hint` if that is vacant. Returns 0 on failure.
Address map(Address hint, Bytes size);
// Takes back a mapping that nobody was given.
void cancel_map(Range range);
void advise_huge_pages(Range range, bool wanted);
bool is_mapped(Address address);
bool is_locked(Address address);
bool advise(Range range, int advice);
bool unprotect(Range range);
bool remove_key(Range range);
void remove_policy(Range range);
bool unlock(Range range);

// Releases. They go through libc, where other libraries watch and call back: hold no lock.

bool discard(Range range);
bool unmap(Range range);
bool map_afresh(Range range);

// Facts about the process.

// Whether this is more than memory and swap together.
bool exceeds_machine(Bytes size);
// The lower of `ulimit -v` and `ulimit -d`, or SIZE_MAX.
Bytes address_space_limit();
// Also where the system commits no more memory than it has.
bool address_space_is_scarce();

}  // namespace pinmalloc::heap::os
