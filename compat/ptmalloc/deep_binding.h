// RTLD_DEEPBIND binds a plug-in to glibc's malloc, which knows nothing of our blocks.
#pragma once

#include "elf/image.h"

namespace pinmalloc::ptmalloc {

// Before it is loaded: has the loader give it our functions that take a block, which take glibc's
// too. So even its constructors may free whatever they like, and forbid releases with mallopt.
void prepare_deep_binding();

// After that: gives it our functions that make a block. Call it while the loader rests.
void finish_deep_binding(const elf::Image& image);

}  // namespace pinmalloc::ptmalloc
