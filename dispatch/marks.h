#pragma once

namespace pinmalloc {

// What a program can do to pages that outlasts a free, unless they are unmapped. The hooks see it
// done, and the heap undoes it.
enum class Mark : unsigned char {
    protection = 1 << 0,  // mprotect, pkey_mprotect
    lock = 1 << 1,        // mlock, mlock2
    fork = 1 << 2,        // MADV_DONTFORK
    advice = 1 << 3,      // MADV_WIPEONFORK, MADV_DONTDUMP, MADV_GUARD_INSTALL
    mapping = 1 << 4,     // Mapped over with MAP_FIXED, MREMAP_FIXED or SHM_REMAP.
    key = 1 << 5,         // pkey_mprotect with a key, which only that call takes off.
    placement = 1 << 6,   // mbind; or the heap itself finds the pages not worth keeping.
    thread_policy = 0,    // set_mempolicy. It has no range, and bears on the thread's new pages.
};

}  // namespace pinmalloc
