// Finds the programs and libraries that use the __malloc_hook family.
#pragma once

#include "elf/image.h"

namespace pinmalloc::ptmalloc {

// Adds the hook layer if the object refers to one of the variables.
void look_for_hooks(const elf::Image& image);

void call_initialize_hook();

}  // namespace pinmalloc::ptmalloc
