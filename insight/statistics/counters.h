#pragma once

#include <pinmalloc/pinmalloc.h>

#include <cstddef>

namespace pinmalloc::statistics {

// At start-up, while the environment is as the loader saw it.
void start_counters();

// pinmalloc_counter(). Allocates nothing.
std::size_t counter(pinmalloc_counter_id id);

}  // namespace pinmalloc::statistics
