#pragma once

namespace pinmalloc::ptmalloc {

// Heeds the MALLOC_*_ variables and GLIBC_TUNABLES.
void read_environment();

}  // namespace pinmalloc::ptmalloc
