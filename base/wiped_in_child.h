#pragma once

#include <sys/mman.h>

#include "base/raw_syscall.h"
#include "base/units.h"

namespace pinmalloc {

// The largest that the architecture's kernels use.
#ifdef __x86_64__
inline constexpr Bytes largest_page_size = 4_KiB;
#else
inline constexpr Bytes largest_page_size = 64_KiB;
#endif

// A static value that the kernel sets to zero in every child with memory of its own. That includes
// those of _Fork and of a raw clone, which run no fork handler.
template <typename T>
struct alignas(largest_page_size) WipedInChild {
    T value{};

    // Children inherit this. Linux before 4.14 refuses it.
    void arm() { kernel(SYS_madvise, this, sizeof *this, MADV_WIPEONFORK); }
};

}  // namespace pinmalloc
