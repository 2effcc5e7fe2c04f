// What the hooks see a program do, and the heap must know.
#pragma once

namespace pinmalloc {

// What a program can do to pages that outlasts a free, unless they are unmapped. The heap undoes
// it.
enum class Mark : unsigned char {
    protection = 1 << 0,  // mprotect
    lock = 1 << 1,        // mlock, mlock2, munlock
    fork = 1 << 2,        // MADV_DONTFORK
    page_size = 1 << 3,   // MADV_HUGEPAGE, MADV_NOHUGEPAGE
    advice = 1 << 4,      // Any other that has an opposite, such as MADV_DONTDUMP.
    policy = 1 << 5,      // mbind
    lasting = 1 << 6,     // All else, which takes a fresh mapping: MAP_FIXED, MADV_FREE, a key.
};

// What the process is about to do.
enum class Event : unsigned char {
    thread_policy,  // set_mempolicy
    ring,           // Make an io_uring, or have the library for it.
    child,          // Start or wait for a program, which may need the memory that the heap retains.
};

}  // namespace pinmalloc
