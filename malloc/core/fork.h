// Keeps the heap whole across fork.
#pragma once

namespace pinmalloc::heap {

void before_fork();
void after_fork_in_parent();
void after_fork_in_child();

}  // namespace pinmalloc::heap
