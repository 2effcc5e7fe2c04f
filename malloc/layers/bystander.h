#pragma once

namespace pinmalloc::heap {

// Whether we come after libc, so that another allocator serves malloc.
bool is_bystander();
// Has every call passed on to that allocator.
void stand_aside();

}  // namespace pinmalloc::heap
