// Ends the program over a bad pointer, with one line that names the address and the cause.
#pragma once

namespace pinmalloc::heap::misuse {

[[noreturn, gnu::cold]] void double_free(const void* block);

// `address` was given to `function`, but no live block begins there.
[[noreturn, gnu::cold]] void not_a_block(const char* function, const void* address);

}  // namespace pinmalloc::heap::misuse
