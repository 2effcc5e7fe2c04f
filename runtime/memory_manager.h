// What the hooks need from the allocator that was built in. malloc/ implements it, once for each
// choice of --with-memory-manager.
#pragma once

#include <pinmalloc/pinmalloc.h>

#include <cstddef>

#include "base/units.h"

namespace pinmalloc::memory_manager {

enum class Role {
    in_charge,    // It serves the process's malloc, and reports its own releases.
    displaced,    // Another allocator serves malloc, so only hooks can see its releases.
    application,  // The application has promised to report them, through lam_handle_free.
    none,         // Registration must fail.
};

struct Standing {
    Role role;
    unsigned rules;  // The PINMALLOC_RULE_* flags that hold.
};

// Starts reporting, if that takes a step. May be called any number of times, from any thread.
Standing start();

std::size_t counter(pinmalloc_counter_id id);

// What a program can do to pages that outlasts a free, unless they are unmapped.
enum class Mark : unsigned char {
    protection = 1 << 0,  // mprotect, pkey_mprotect
    lock = 1 << 1,        // mlock, mlock2
    fork = 1 << 2,        // MADV_DONTFORK
    advice = 1 << 3,      // MADV_WIPEONFORK, MADV_DONTDUMP, MADV_GUARD_INSTALL
    mapping = 1 << 4,     // Mapped over, with MAP_FIXED, MREMAP_FIXED or SHM_REMAP.
};

// Called before any range gets a mark, whether or not a handler is registered. Takes no lock.
void note_mark(Range range, Mark mark);

}  // namespace pinmalloc::memory_manager
