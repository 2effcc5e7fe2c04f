// The cache's own memory. It avoids malloc, which may be what is reporting, and whose pages a
// forked child may lack if they hold a registered buffer too.
#pragma once

#include <sys/mman.h>

#include <memory>
#include <span>

#include "base/list.h"
#include "base/units.h"

namespace pinmalloc::cache {

// Zeroed, and costs memory only where it is touched. Null on failure.
inline void* map_sparse(Bytes size) {
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

// Objects for a free list. They are never unmapped, so a stale pointer to one is safe to examine.
template <typename T>
std::span<T> map_batch() {
    constexpr Bytes size = 64_KiB;
    T* first = static_cast<T*>(map_sparse(size));
    const std::span<T> batch(first, first != nullptr ? size / sizeof(T) : 0);
    std::uninitialized_default_construct(batch.begin(), batch.end());
    return batch;
}

}  // namespace pinmalloc::cache
