// malloc is left alone. With --with-memory-manager=external the application calls lam_handle_free;
// with none, no handler can be registered.
#include "runtime/memory_manager.h"

namespace pinmalloc::memory_manager {

void prepare() {}

Standing start() { return {name == "external" ? Role::application : Role::none, 0}; }

std::size_t counter(pinmalloc_counter_id /*id*/) { return 0; }

bool holds(Range /*range*/) { return false; }

Range pinnable_around(Range /*pages*/, Range /*window*/) { return {}; }

void note_mark(Range /*range*/, Mark /*mark*/) {}

void note_event(Event /*event*/) {}

}  // namespace pinmalloc::memory_manager
