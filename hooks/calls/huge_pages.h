// The kernel rounds the length of a hugetlb mapping up to its own page size, so a call may replace
// far more than it names. Each function gives the page size that applies.
#pragma once

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/statfs.h>

#include <cerrno>

#include "hooks/calls/files.h"

namespace pinmalloc::hooks {

// Saves the questions below at most addresses: no machine has a smaller huge page.
inline bool may_start_huge_page(Address address) { return address % 64_KiB == 0; }

inline Bytes page_size_of_file(int file) {
    struct statfs status {};
    const bool huge = kernel(SYS_fstatfs, file, &status) == 0 && status.f_type == HUGETLBFS_MAGIC;
    return huge ? status.f_bsize : page_size();
}

// An mremap that changes nothing is refused only inside a huge page. Kernels before 5.16 refuse
// none, but neither do they move a hugetlb mapping or round its length.
inline Bytes page_size_of_mapping(Address address) {
    const Bytes small = page_size();
    Bytes size = small;
    while (address != 0 && may_start_huge_page(address) && address % (2 * size) == 0 &&
           size < 16_GiB && kernel(SYS_mremap, address + size, small, small, 0) == -EINVAL) {
        size *= 2;
    }
    return size;
}

// Unmaps a mapping that was made only to ask this: munmap refuses to split a huge page.
inline Bytes page_size_of_trial(Address trial, Bytes length) {
    Bytes size = page_size();
    while (kernel(SYS_munmap, trial, size) == -EINVAL && size < 16_GiB) size *= 2;
    if (length > size) kernel(SYS_munmap, trial + size, align_up(length, size) - size);
    return size;
}

// The default size is chosen at boot, so a trial mapping has to tell.
inline Bytes page_size_of_hugetlb_flags(int flags) {
    const unsigned size_bits = flags & static_cast<unsigned>(MAP_HUGE_MASK) << MAP_HUGE_SHIFT;
    const unsigned unreserved = MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | MAP_NORESERVE;
    const long trial = kernel(SYS_mmap, 0, 1, PROT_NONE, unreserved | size_bits, -1, 0);
    return is_error(trial) ? page_size() : page_size_of_trial(trial, 1);
}

// Only a mapping of the segment tells.
inline Bytes page_size_of_segment(int identifier) {
    const Bytes length = segment_size(identifier);
    const long trial = length != 0 ? kernel(SYS_shmat, identifier, 0, SHM_RDONLY) : -EINVAL;
    return is_error(trial) ? page_size() : page_size_of_trial(trial, length);
}

}  // namespace pinmalloc::hooks
