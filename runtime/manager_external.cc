// --with-memory-manager=external: malloc is left alone, and the application calls lam_handle_free.
#include "runtime/memory_manager.h"

namespace pinmalloc::memory_manager {

void prepare() {}

Standing start() { return {Role::application, 0}; }

std::size_t counter(pinmalloc_counter_id /*id*/) { return 0; }

void note_mark(Range /*range*/, Mark /*mark*/) {}

}  // namespace pinmalloc::memory_manager
