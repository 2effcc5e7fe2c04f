// Standard error as it was at the start. Many programs close theirs just before they exit, and some
// use its number for their data. No copy is held while the program runs: it may choose any number
// for itself, and bash takes a descriptor that it finds there for one of its own.
#pragma once

#include <sys/stat.h>

namespace pinmalloc::statistics {

void remember_standard_error();

// Whether `descriptor` leads to `file`.
bool is_open_as(int descriptor, const struct stat& file);

bool was_standard_error(const struct stat& file);

// Negative if there is no way to it any more. It must not be closed.
int first_standard_error();

}  // namespace pinmalloc::statistics
