// conda-forge builds mimalloc without its replacements for malloc and new. Built with -fno-plt,
// each of these is a single jump to the function that mimalloc's own replacement would be.
#include <malloc.h>

#include <cstdlib>
#include <new>

// Declared here, so that this file can be checked where mimalloc's header is missing.
extern "C" {
void* mi_malloc(size_t) noexcept;
void* mi_calloc(size_t, size_t) noexcept;
void* mi_realloc(void*, size_t) noexcept;
void* mi_reallocarray(void*, size_t, size_t) noexcept;
void* mi_memalign(size_t, size_t) noexcept;
int mi_posix_memalign(void**, size_t, size_t) noexcept;
void* mi_valloc(size_t) noexcept;
void* mi_pvalloc(size_t) noexcept;
size_t mi_usable_size(const void*) noexcept;
void mi_free(void*) noexcept;
void* mi_new(size_t);
void* mi_new_nothrow(size_t) noexcept;
void* mi_new_aligned(size_t, std::align_val_t);

void* malloc(size_t size) noexcept { return mi_malloc(size); }
void* calloc(size_t count, size_t size) noexcept { return mi_calloc(count, size); }
void* realloc(void* block, size_t size) noexcept { return mi_realloc(block, size); }
void* reallocarray(void* block, size_t count, size_t size) noexcept {
    return mi_reallocarray(block, count, size);
}
void* memalign(size_t alignment, size_t size) noexcept { return mi_memalign(alignment, size); }
void* aligned_alloc(size_t alignment, size_t size) noexcept { return mi_memalign(alignment, size); }
int posix_memalign(void** result, size_t alignment, size_t size) noexcept {
    return mi_posix_memalign(result, alignment, size);
}
void* valloc(size_t size) noexcept { return mi_valloc(size); }
void* pvalloc(size_t size) noexcept { return mi_pvalloc(size); }
size_t malloc_usable_size(void* block) noexcept { return mi_usable_size(block); }
void free(void* block) noexcept { mi_free(block); }
}

// No workload uses the other forms, which libstdc++ passes on to these.
void* operator new(size_t size) { return mi_new(size); }
void* operator new[](size_t size) { return mi_new(size); }
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
    return mi_new_nothrow(size);
}
void* operator new(size_t size, std::align_val_t alignment) {
    return mi_new_aligned(size, alignment);
}
void operator delete(void* block, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
    mi_free(block);
}
void operator delete(void* block) noexcept { mi_free(block); }
void operator delete[](void* block) noexcept { mi_free(block); }
void operator delete(void* block, size_t /*size*/) noexcept { mi_free(block); }
void operator delete[](void* block, size_t /*size*/) noexcept { mi_free(block); }
