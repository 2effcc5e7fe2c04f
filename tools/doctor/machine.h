#pragma once

#include "tools/doctor/findings.h"

namespace pinmalloc::tools {

// What this machine lets this user pin, and through what.
Section examine_machine();

}  // namespace pinmalloc::tools
