// UCX's caches listen to the memory events of libucm, which anybody may raise. Nothing is declared
// external, so its own hooks stay as they are.
#include <cstring>

#include "compat/feeder/stack.h"

namespace pinmalloc::feeder {
namespace {

void raise_unmapped(void* function, Range range) {
    reinterpret_cast<void (*)(void*, std::size_t)>(function)(range.pointer(), range.size());
}

// libucm cannot be asked for its version. Every release so far is libucm.so.0.
Connection connect(const elf::Image& image) {
    const char* suffix = strstr(basename(image.path()), ".so.");
    void* const function = image.object().definition("ucm_vm_munmap");
    if (function == nullptr || (suffix != nullptr && !has_prefix(suffix, ".so.0"))) return {};
    return {.invalidate = raise_unmapped, .target = function};
}

}  // namespace

constinit const Stack ucx{"UCX", "ucm_set_event_handler", connect};

}  // namespace pinmalloc::feeder
