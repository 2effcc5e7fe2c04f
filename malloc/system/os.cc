#include "malloc/system/os.h"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "base/guards.h"
#include "base/raw_syscall.h"
#include "malloc/system/kernel_file.h"

namespace pinmalloc::heap::os {
namespace {

constexpr int read_write = PROT_READ | PROT_WRITE;
constexpr int anonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

long call(long number, Range range, long argument = 0) {
    return kernel(number, range.begin, range.size(), argument);
}

// On anonymous memory this does nothing but check its arguments.
long synchronise(Address address, int flags) {
    return call(SYS_msync, Range::at(align_down(address, page_size()), 1), flags);
}

}  // namespace

bool exceeds_machine(Bytes size) {
    struct sysinfo machine {};
    return size >= 256_MiB && kernel(SYS_sysinfo, &machine) == 0 &&
           size / machine.mem_unit > machine.totalram + machine.totalswap;
}

// The kernel refuses a mapping that is larger than memory and swap together, and a fork with one.
// The heap's mappings merge, so they opt out of that test, but for a request that fails it alone.
Address map(Address hint, Bytes size) {
    return map_pages(hint, size, exceeds_machine(size) ? 0 : MAP_NORESERVE);
}

void cancel_map(Range range) {
    if (!range.empty()) call(SYS_munmap, range);
}

void advise_huge_pages(Range range, bool wanted) {
    if (!range.empty()) advise(range, wanted ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

bool is_mapped(Address address) { return synchronise(address, MS_ASYNC) != -ENOMEM; }

bool is_locked(Address address) { return synchronise(address, MS_INVALIDATE) == -EBUSY; }

bool advise(Range range, int advice) { return call(SYS_madvise, range, advice) == 0; }

bool unprotect(Range range) { return call(SYS_mprotect, range, read_write) == 0; }

bool remove_key(Range range) { return call(SYS_pkey_mprotect, range, read_write) == 0; }

void remove_policy(Range range) { call(SYS_mbind, range, MPOL_DEFAULT); }

bool unlock(Range range) { return call(SYS_munlock, range) == 0; }

bool discard(Range range) {
    const KeepErrno keep_errno;
    return madvise(range.pointer(), range.size(), MADV_DONTNEED) == 0;
}

bool unmap(Range range) {
    const KeepErrno keep_errno;
    return munmap(range.pointer(), range.size()) == 0;
}

bool map_afresh(Range range) {
    const KeepErrno keep_errno;
    return mmap(range.pointer(), range.size(), read_write, anonymous | MAP_FIXED, -1, 0) !=
           MAP_FAILED;
}

Bytes address_space_limit() {
    Bytes lowest = SIZE_MAX;
    for (const int resource : {RLIMIT_AS, RLIMIT_DATA}) {
        rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
        kernel(SYS_prlimit64, 0, resource, 0, &limit);
        lowest = std::min<Bytes>(lowest, limit.rlim_cur);
    }
    return lowest;
}

bool address_space_is_scarce() {
    constexpr int unread = -1;
    constexpr int strict = 2;
    static constinit std::atomic<int> overcommit{unread};
    if (overcommit == unread)
        overcommit =
            static_cast<int>(KernelFile("/proc/sys/vm/overcommit_memory").number().value_or(0));
    return overcommit == strict || address_space_limit() != SIZE_MAX;
}

}  // namespace pinmalloc::heap::os
