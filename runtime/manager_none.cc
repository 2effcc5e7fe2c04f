// --with-memory-manager=none: malloc is left alone, and no handler can be registered.
#include "runtime/memory_manager.h"

namespace pinmalloc::memory_manager {

void prepare() {}

Standing start() { return {Role::none, 0}; }

std::size_t counter(pinmalloc_counter_id /*id*/) { return 0; }

void note_mark(Range /*range*/, Mark /*mark*/) {}

}  // namespace pinmalloc::memory_manager
