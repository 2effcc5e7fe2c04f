// The cache on the bare dispatcher, with malloc left alone: the way sanitizers can run it. A
// release is then a Report that the test makes.
#pragma once

#include <pinmalloc/pinmalloc.h>

#include "base/units.h"

namespace test {

// What the cache will learn of the process. Change them before the first cache is made.
inline bool subscription_fails = false;
inline unsigned coverage = PINMALLOC_SEES_HEAP | PINMALLOC_SEES_MAPPINGS | PINMALLOC_RULE_UNLOCKED;

inline void (*once_subscribed)() = [] {};

// Resident pages of the heap.
inline pinmalloc::Range heap;
// Hooks would not see its pages go.
inline pinmalloc::Range unwatched;

inline void pretend_foreign_allocator() { coverage &= ~unsigned{PINMALLOC_RULE_UNLOCKED}; }

}  // namespace test
