#pragma once

namespace pinmalloc::dmtcp {

// From now on, no checkpoint stops a thread inside the bundled heap.
void keep_checkpoints_out_of_heap();

}  // namespace pinmalloc::dmtcp
