// Closing the gate for a checkpoint. <pinmalloc/pinmalloc.h> states the rules.
#pragma once

#include "base/failure.h"

namespace pinmalloc {

// A negative limit is none.
Failure quiesce(int limit_ms);
Failure resume();

// For a forked child, which stays quiesced only if the forking thread was the quiescer.
void forget_others_quiesce();

}  // namespace pinmalloc
