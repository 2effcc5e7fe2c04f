// The C functions, with glibc's results and errno at every edge.
#include <malloc.h>

#include <bit>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "dispatch/participants.h"
#include "malloc/core/fast_paths.h"
#include "malloc/core/layer.h"

using namespace pinmalloc;
using namespace pinmalloc::heap;

namespace {

void* fail_with(int error) {
    errno = error;
    return nullptr;
}

// A product that overflows becomes a size that is refused.
Bytes total_size(std::size_t count, Bytes size) {
    Bytes total = 0;
    return __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total;
}

// Like glibc, takes any alignment that can be rounded up to a power of two.
[[gnu::always_inline]] inline void* allocate_aligned(Bytes alignment, Bytes size) {
    if (alignment > SIZE_MAX / 2 + 1) return fail_with(EINVAL);
    return allocate_aligned_fast(size, std::bit_ceil(alignment));
}

}  // namespace

extern "C" {

PINMALLOC_EXPORT void* malloc(size_t size) noexcept { return allocate_fast(size); }

PINMALLOC_EXPORT void free(void* block) noexcept { deallocate_fast(block); }

PINMALLOC_EXPORT void* calloc(size_t count, size_t size) noexcept {
    const Bytes total = total_size(count, size);
    if (void* block = allocate_from_bin(total)) [[likely]]
        return memset(block, 0, total);
    return allocate_zeroed_slowly(total, PINMALLOC_CALLER);
}

PINMALLOC_EXPORT void* realloc(void* block, size_t size) noexcept {
    if (block == nullptr) return allocate_fast(size);
    if (size != 0) {
        return fits_already(block, size) ? block : reallocate_slowly(block, size, PINMALLOC_CALLER);
    }
    deallocate_fast(block);
    return nullptr;
}

// Valgrind, like many allocators, replaces realloc but not this. So it calls the realloc in use.
PINMALLOC_EXPORT void* reallocarray(void* block, size_t count, size_t size) noexcept {
    auto* in_use = realloc;
    asm("" : "+r"(in_use));  // Or the compiler may put our own in line.
    const Bytes total = total_size(count, size);
    return total != SIZE_MAX ? in_use(block, total) : fail_with(ENOMEM);
}

PINMALLOC_EXPORT int posix_memalign(void** result, size_t alignment, size_t size) noexcept {
    // std::has_single_bit is a call to libgcc, unless the build may count on POPCNT.
    if ((alignment & (alignment - 1)) != 0 || alignment < sizeof(void*)) return EINVAL;
    void* block = allocate_aligned_fast(size, alignment);
    if (block == nullptr) return ENOMEM;
    *result = block;
    return 0;
}

PINMALLOC_EXPORT void* aligned_alloc(size_t alignment, size_t size) noexcept {
    return allocate_aligned(alignment, size);
}

PINMALLOC_EXPORT void* memalign(size_t alignment, size_t size) noexcept {
    return allocate_aligned(alignment, size);
}

PINMALLOC_EXPORT void* valloc(size_t size) noexcept { return allocate_aligned(page_size(), size); }

PINMALLOC_EXPORT void* pvalloc(size_t size) noexcept {
    if (size > largest_request) return fail_with(ENOMEM);
    return allocate_aligned(page_size(), align_up(size, page_size()));
}

PINMALLOC_EXPORT size_t malloc_usable_size(void* block) noexcept {
    if (block == nullptr) return 0;
    Layer* layer = Layer::outermost();
    return layer != nullptr ? layer->usable_size(block) : usable_size(block);
}

PINMALLOC_EXPORT int malloc_trim(size_t pad) noexcept {
    Layer* layer = Layer::outermost();
    const bool from_pools = trim_participants();
    return (layer != nullptr ? layer->trim(pad) : trim(pad)) || from_pools ? 1 : 0;
}

// A wrapper that defines malloc itself calls the real one by these names.
PINMALLOC_ALIAS(__libc_malloc, malloc);
PINMALLOC_ALIAS(__libc_free, free);
PINMALLOC_ALIAS(__libc_calloc, calloc);
PINMALLOC_ALIAS(__libc_realloc, realloc);
PINMALLOC_ALIAS(__libc_memalign, memalign);
PINMALLOC_ALIAS(__libc_valloc, valloc);
PINMALLOC_ALIAS(__libc_pvalloc, pvalloc);

// By these the operators can tell whether a program has replaced the two.
PINMALLOC_HIDDEN_ALIAS(pinmalloc_own_malloc, malloc);
PINMALLOC_HIDDEN_ALIAS(pinmalloc_own_free, free);

}  // extern "C"
