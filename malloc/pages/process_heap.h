// The one heap that serves malloc. Both objects are ready before any constructor runs.
#pragma once

#include "malloc/pages/heap.h"

namespace pinmalloc::heap {

inline constinit PageMap page_map;
inline constinit Heap process_heap{page_map};

}  // namespace pinmalloc::heap
