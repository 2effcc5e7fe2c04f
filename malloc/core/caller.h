#pragma once

namespace pinmalloc::heap {

// The code that called into the heap.
struct Caller {
    const void* address = nullptr;  // Null for the heap itself.

    // libc, the loader and libibverbs call the heap under locks that a handler needs.
    bool is_system_library() const;

    // Rules 4, 5 and 6. The MPI stacks free under such locks too.
    bool may_release() const;
};

// False in a fully static program, where libc's code cannot be told from the program's.
bool callers_can_be_told_apart();

}  // namespace pinmalloc::heap

// A macro, because it must be evaluated in the exported function itself.
#define PINMALLOC_CALLER (::pinmalloc::heap::Caller{__builtin_return_address(0)})
