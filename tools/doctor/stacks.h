#pragma once

#include "tools/doctor/findings.h"

namespace pinmalloc::tools {

// What `run` makes of the stacks that the loader finds. Needs libpinmalloc preloaded.
Section examine_stacks();

}  // namespace pinmalloc::tools
