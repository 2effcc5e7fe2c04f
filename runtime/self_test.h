#pragma once

#include "base/failure.h"

namespace pinmalloc::runtime {

// pinmalloc_self_test().
Failure self_test(unsigned flags);

}  // namespace pinmalloc::runtime
