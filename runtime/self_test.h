#pragma once

#include "report/failure.h"

namespace pinmalloc::hooks {

// pinmalloc_self_test().
Failure self_test(unsigned flags);

}  // namespace pinmalloc::hooks
