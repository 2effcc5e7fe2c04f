#include "malloc/system/os.h"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "base/kernel_file.h"
#include "base/message.h"
#include "base/mutex.h"

namespace pinmalloc::heap::os {
namespace {

constexpr int read_write = PROT_READ | PROT_WRITE;
constexpr int anonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

bool call(long number, Range range, long argument = 0) {
    PINMALLOC_ASSERT(held_locks.empty());
    return kernel(number, range.begin, range.size(), argument) == 0;
}

// On anonymous memory this does nothing but check its arguments.
long synchronise(Address address, int flags) {
    return optional_call(SYS_msync, align_down(address, page_size()), 1, flags);
}

}  // namespace

// The kernel refuses a mapping that is larger than memory and swap together, and a fork with one.
// The heap's mappings merge, so they opt out of that test, but for a request that fails it alone.
Address map(Address hint, Bytes size) {
    PINMALLOC_ASSERT(held_locks.empty());
    return map_pages(hint, size, exceeds_machine(size) ? 0 : MAP_NORESERVE);
}

void cancel_map(Range range) {
    if (!range.empty()) kernel(SYS_munmap, range.begin, range.size());
}

bool advise(Range range, int advice) { return call(SYS_madvise, range, advice); }

void advise_huge_pages(Range range, bool wanted) {
    if (!range.empty()) advise(range, wanted ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

void populate(Range range) {
    constexpr int populate_write = 23;  // MADV_POPULATE_WRITE, since Linux 5.14.
    if (range.empty() || advise(range, populate_write)) return;
    for (Address page = range.begin; page < range.end; page += page_size())
        *pointer_to<volatile char>(page) = 0;
}

bool unprotect(Range range) { return call(SYS_mprotect, range, read_write); }

void remove_policy(Range range) {
    if (!has_own_filter) call(SYS_mbind, range, MPOL_DEFAULT);
}

bool reset_lock(Range range) {
    if (has_own_filter) return false;
    if (locks_new_mappings()) return call(SYS_mlock, range);
    return is_locked(address_of(&has_own_filter)) || call(SYS_munlock, range);  // MCL_CURRENT?
}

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

bool move(Range range, Address to) {
    constexpr int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
    const Bytes size = range.size();
    if (!is_error(kernel(SYS_mremap, range.begin, size, size, flags, to))) return true;
    // The kernel may have unmapped the target before it refused.
    if (!call(SYS_madvise, Range::at(to, size), MADV_NORMAL) && map_pages(to, size, MAP_FIXED) == 0)
        fatal("realloc: the kernel took the block's new pages away");
    return false;
}

bool is_mapped(Address address) {
    return kernel(SYS_madvise, align_down(address, page_size()), 1, MADV_WILLNEED) != -ENOMEM;
}

bool is_locked(Address address) { return synchronise(address, MS_INVALIDATE) == -EBUSY; }

// Locked pages cannot be discarded.
bool locks_new_mappings() {
    const long page = kernel(SYS_mmap, 0, page_size(), PROT_NONE, anonymous, -1, 0);
    if (is_error(page)) return page == -EAGAIN;
    const bool locked = !advise(Range::at(page, page_size()), MADV_DONTNEED);
    cancel_map(Range::at(page, page_size()));
    return locked;
}

std::optional<Bytes> faulted_bytes() {
    rusage usage{};
    if (optional_call(SYS_getrusage, RUSAGE_SELF, &usage) != 0) return {};
    return usage.ru_minflt * page_size();
}

bool exceeds_machine(Bytes size) {
    struct sysinfo machine {};
    return size >= 256_MiB && optional_call(SYS_sysinfo, &machine) == 0 &&
           size / machine.mem_unit > machine.totalram + machine.totalswap;
}

Bytes address_space_limit() {
    Bytes lowest = SIZE_MAX;
    for (const int resource : {RLIMIT_AS, RLIMIT_DATA}) {
        rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
        optional_call(SYS_prlimit64, 0, resource, 0, &limit);
        lowest = std::min<Bytes>(lowest, limit.rlim_cur);
    }
    return lowest;
}

bool address_space_is_scarce() {
    constexpr std::size_t unread = SIZE_MAX;
    constexpr std::size_t strict = 2;
    static constinit std::atomic<std::size_t> overcommit{unread};
    if (overcommit == unread)
        overcommit = KernelFile("/proc/sys/vm/overcommit_memory").number().value_or(0);
    return overcommit == strict || address_space_limit() != SIZE_MAX;
}

}  // namespace pinmalloc::heap::os
