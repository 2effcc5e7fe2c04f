// What the kernel says of this process. Nothing here allocates.
#pragma once

#include <cstddef>

#include "base/units.h"

namespace test {

pinmalloc::Bytes resident_bytes();  // RSS
pinmalloc::Bytes locked_bytes();    // under mlock
pinmalloc::Bytes pinned_bytes();    // by a device or a ring
pinmalloc::Bytes virtual_bytes();   // what `ulimit -v` limits
pinmalloc::Bytes peak_bytes();      // the highest RSS since the case began
// A sum over all mappings, such as "AnonHugePages:".
pinmalloc::Bytes mapped_bytes(const char* label);
long page_faults();
std::size_t thread_count();
std::size_t mapping_count();

// Keeps a test that touches few bytes of many pages quick and small.
void forbid_huge_pages();

// Skips the case unless a mapping that asks for huge pages gets them.
void require_huge_pages();

// One who may lock 8 MiB.
void become_an_ordinary_user();

// As `ulimit -v` does.
void limit_address_space(pinmalloc::Bytes limit);

}  // namespace test
