#pragma once

namespace pinmalloc::runtime {

// Registers our one set of fork handlers. Later calls do nothing.
void watch_forks();

}  // namespace pinmalloc::runtime
