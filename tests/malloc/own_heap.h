// A Heap of the test's own, on real memory, with processors, a clock and a job that the test makes
// up.
#pragma once

#include "malloc/pages/heap.h"

namespace test {

inline constinit pinmalloc::heap::Place here;
inline constinit pinmalloc::heap::Heap::Time own_time = std::chrono::hours(1);
inline constinit pinmalloc::Bytes own_faults = 0;
inline constinit std::optional<pinmalloc::Bytes> room_in_job = SIZE_MAX;

inline constinit pinmalloc::heap::PageMap own_map;
inline constinit pinmalloc::heap::Heap own_heap{
    own_map,
    {.place = [] { return here; },
     .now = [] { return own_time; },
     .faulted = [] { return std::optional(own_faults); },
     .share =
         [](pinmalloc::Bytes wanted, pinmalloc::Bytes /*kept*/) {
             return room_in_job ? std::min(*room_in_job, wanted) : room_in_job;
         }}};

inline void free_span(pinmalloc::heap::Span* span) {
    span->state = pinmalloc::heap::Span::State::cached;
    own_heap.free(span);
}

}  // namespace test
