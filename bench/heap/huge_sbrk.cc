// tcmalloc has no setting for transparent huge pages. It grows by sbrk, and this one serves it from
// a mapping that has them.
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

extern "C" void* sbrk(intptr_t change) noexcept {
    constexpr intptr_t capacity = intptr_t{16} << 30;
    static void* region = nullptr;
    static intptr_t used = 0;
    if (region == nullptr) {
        region = mmap(nullptr, capacity, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        madvise(region, capacity, MADV_HUGEPAGE);
    }
    if (region == MAP_FAILED || change > capacity - used || change < -used) {
        errno = ENOMEM;
        return MAP_FAILED;
    }
    used += change;
    return static_cast<char*>(region) + used - change;
}
