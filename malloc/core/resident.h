// What a cache of registrations asks the heap, before it pins more than it was asked to.
#pragma once

#include "base/units.h"

namespace pinmalloc::heap {

// Widens `pages` within `window`, for as long as it meets pages of the heap that pinning would not
// change: they are resident, and the program has set nothing on them. Takes no lock, so the answer
// may be out of date at once. If it falls short, the heap backs its next pages sooner.
Range resident_around(Range pages, Range window);

}  // namespace pinmalloc::heap
