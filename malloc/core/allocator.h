// The general paths, which serve any request. The fast paths of fast_paths.h fall to these.
#pragma once

#include "dispatch/marks.h"
#include "malloc/core/caller.h"
#include "malloc/small/size_classes.h"

namespace pinmalloc::heap {

struct Request {
    Bytes size;
    Bytes alignment = least_alignment;  // A power of two.
    bool zeroed = false;
};

// These two return null when memory has run out, and leave errno alone.
void* allocate(Request request, Caller caller);
void* reallocate(void* block, Bytes size, Caller caller);

// Gives up at once, without the last resort of emptying caches and releasing.
void* try_allocate(Request request);

// No block may be null.
void deallocate(void* block, Caller caller);
Bytes usable_size(const void* block);

// Releases all free memory but `kept` bytes. Returns whether there was any.
bool trim(Bytes kept);

// Releases what is surplus, if this is a moment at which the heap may. Needs no lock to be held.
void settle(Caller caller);
// The same outside a free, where it takes that nobody listens.
void settle_unheard();

// What the hooks have seen.
void note_event(Event event);

}  // namespace pinmalloc::heap
