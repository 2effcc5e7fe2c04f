// tcmalloc and snmalloc have no setting for transparent huge pages. Preloaded ahead of either, this
// gives them what a kernel set to `always` would.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

// snmalloc reserves its heap in this way.
extern "C" void* mmap(void* hint, size_t length, int protection, int flags, int file,
                      off_t offset) noexcept {
    const long start = syscall(SYS_mmap, hint, length, protection, flags, file, offset);
    if (start != -1 && (flags & MAP_NORESERVE) != 0)
        syscall(SYS_madvise, start, length, MADV_HUGEPAGE);
    return reinterpret_cast<void*>(start);  // NOLINT(performance-no-int-to-ptr)
}

// tcmalloc grows by sbrk.
extern "C" void* sbrk(intptr_t change) noexcept {
    constexpr intptr_t capacity = intptr_t{16} << 30;
    static void* region = nullptr;
    static intptr_t used = 0;
    if (region == nullptr) {
        region = mmap(nullptr, capacity, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    }
    if (region == MAP_FAILED || change > capacity - used || change < -used) {
        errno = ENOMEM;
        return MAP_FAILED;
    }
    used += change;
    return static_cast<char*>(region) + used - change;
}
