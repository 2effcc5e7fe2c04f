// Closing the gate for a checkpoint. <pinmalloc/pinmalloc.h> states the rules.
#pragma once

#include "report/failure.h"

namespace pinmalloc::hooks {

// A negative limit is none. The reason of a timeout lasts until this thread's next one.
Failure quiesce(int limit_ms);
Failure resume();

}  // namespace pinmalloc::hooks
