#pragma once

namespace pinmalloc::hooks {

// Takes us out of the way of every function that we stand in front of, in the objects that are
// loaded and in those to come. Pointers that were copied earlier still lead to us.
void withdraw();

}  // namespace pinmalloc::hooks
