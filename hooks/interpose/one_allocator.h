// Ordinary references to malloc find ours, which comes before libc's. But a search can also begin
// behind us: on the handle of libc or of a library that needs it, with RTLD_NEXT or a version, or
// from an RTLD_DEEPBIND plug-in. All of those end in libc's table of symbols. So that table is made
// to name our functions, and glibc's own heap is never used.
#pragma once

namespace pinmalloc::hooks {

bool is_allocator_function(const char* name);

// Call it before such a search. It copies a dozen pages of libc, which most processes are spared.
// Does nothing unless we stand before libc's malloc.
void replace_libc_allocator();

// For start-up: does so at once where the loader's calls do not come to us first.
void replace_libc_allocator_unless_routed();

}  // namespace pinmalloc::hooks
