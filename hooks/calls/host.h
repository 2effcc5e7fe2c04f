// What the hooks need from the folders above them. runtime/process.cc fills it in.
#pragma once

#include "base/units.h"
#include "dispatch/marks.h"

namespace pinmalloc::hooks {

struct Host {
    // Before any range gets a mark, whether or not a handler is registered. Takes no lock.
    void (*note_mark)(Range range, Mark mark);
    void (*note_event)(Event event);
    // Whether the heap has mapped every page of `range`. Takes no lock.
    bool (*heap_holds)(Range range);
    // Our dlopen or dlsym, even where they are not exported; null for any other name.
    void* (*loader_hook)(const char* name);
};
extern const Host host;

}  // namespace pinmalloc::hooks
