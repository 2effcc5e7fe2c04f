#pragma once

#include <pinmalloc/pinmalloc.h>

#include <cstddef>

namespace pinmalloc::statistics {

// At start-up, while the environment is as the loader saw it.
void start_counters();

// Keeps the peak of the memory on huge pages up to date, as far as that is cheap. Only one thread
// may call it at a time.
void look_at_huge_pages();

// pinmalloc_counter(). Allocates nothing.
std::size_t counter(pinmalloc_counter_id id);

}  // namespace pinmalloc::statistics
