// All that the heap asks of the kernel. Any of these calls can take long, so no lock may be held.
// Nothing here changes errno.
#pragma once

#include <optional>

#include "base/pool.h"
#include "base/units.h"

namespace pinmalloc::heap::os {

// Calls that release nothing, and pass every hook.

// At `hint` if that is vacant. Returns 0 on failure.
Address map(Address hint, Bytes size);
// Takes back a mapping that nobody was given.
void cancel_map(Range range);
bool advise(Range range, int advice);
void advise_huge_pages(Range range, bool wanted);
// For pages that read as zero, and that nobody else is using.
void populate(Range range);
bool unprotect(Range range);
void remove_policy(Range range);
// Leaves the pages locked only if mlockall would have them so.
bool reset_lock(Range range);

// Releases. They go through libc, where other libraries watch and call back.

bool discard(Range range);
bool unmap(Range range);
bool map_afresh(Range range);
// The exception, since UCX's hook breaks this call: only for where no other library watches. The
// pages replace those at `to`, and leave their addresses vacant.
bool move(Range range, Address to);

// Facts about the process.

bool is_mapped(Address address);
bool is_locked(Address address);
// After mlockall with MCL_FUTURE.
bool locks_new_mappings();
// What its page faults have brought in, if all were small.
std::optional<Bytes> faulted_bytes();
// Whether this is more than memory and swap together.
bool exceeds_machine(Bytes size);
// The lower of `ulimit -v` and `ulimit -d`, or SIZE_MAX.
Bytes address_space_limit();
// Also where the system commits no more memory than it has.
bool address_space_is_scarce();

}  // namespace pinmalloc::heap::os
