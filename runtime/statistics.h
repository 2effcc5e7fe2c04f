// Statistics at exit. Nothing here does anything unless they are wanted.
#pragma once

namespace pinmalloc::runtime {

void prepare_statistics();
void prepare_statistics_in_child();
void write_statistics();

}  // namespace pinmalloc::runtime
