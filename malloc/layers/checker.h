// The checking mode: a layer that ends the program, with one line, at misuse of the heap.
#pragma once

namespace pinmalloc::heap::check {

// For good. Call it before any other layer is added; a second call does nothing.
void start();

// At exit: a last look at the blocks in quarantine.
void finish();

}  // namespace pinmalloc::heap::check
