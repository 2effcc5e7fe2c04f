#include "base/pool.h"

#include <sys/mman.h>

#include <bit>

#include "base/attributes.h"
#include "base/raw_syscall.h"

namespace pinmalloc {

Address map_pages(Address hint, Bytes size, int flags) {
    constexpr int read_write = PROT_READ | PROT_WRITE;
    flags |= MAP_PRIVATE | MAP_ANONYMOUS;
#if PINMALLOC_THREAD_SANITIZER  // It must choose the address, or it has no shadow for it.
    const KeepErrno keep_errno;
    const long result = to_word(mmap(pointer_to(hint), size, read_write, flags, -1, 0));
#else
    const long result = kernel(SYS_mmap, hint, size, read_write, flags, -1, 0);
#endif
    return result < 0 ? 0 : result;
}

void* map_sparse(Bytes size) {
    const Address memory = map_pages(0, size, MAP_NORESERVE);
    if (memory != 0) kernel(SYS_madvise, memory, size, MADV_NOHUGEPAGE);
    return pointer_to(memory);
}

void* Arena::allocate(Bytes size, Bytes alignment) {
    for (Bytes used = used_;;) {
        const Bytes wanted = align_up(used, alignment);
        const std::size_t index = std::bit_width((wanted + size - 1) / first_chunk_size + 1) - 1;
        const Bytes chunk_size = first_chunk_size << index;
        if (index == chunks_.size()) return nullptr;
        if (Address none = chunks_[index]; none == 0) {
            const Address chunk = address_of(map_sparse(chunk_size));
            if (chunk == 0) return nullptr;
            if (!chunks_[index].compare_exchange_strong(none, chunk))
                kernel(SYS_munmap, chunk, chunk_size);
        }
        const Bytes chunk_offset = chunk_size - first_chunk_size;
        const Bytes offset = std::max(wanted, chunk_offset);
        if (used_.compare_exchange_weak(used, offset + size))
            return pointer_to(chunks_[index] + offset - chunk_offset);
    }
}

bool Arena::holds(const void* object) const {
    for (std::size_t index = 0; index < chunks_.size() && chunks_[index] != 0; ++index) {
        if (address_of(object) - chunks_[index] < first_chunk_size << index) return true;
    }
    return false;
}

}  // namespace pinmalloc
