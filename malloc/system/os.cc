#include "malloc/system/os.h"

#include <sys/mman.h>

#include <array>

#include "base/guards.h"
#include "base/raw_syscall.h"

namespace pinmalloc::heap::os {
namespace {

constexpr int read_write = PROT_READ | PROT_WRITE;
constexpr int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;

long call(long number, Range range, long argument = 0) {
    return kernel(number, range.begin, range.size(), argument);
}

}  // namespace

void cancel_map(Range range) {
    if (!range.empty()) call(SYS_munmap, range);
}

void advise_huge_pages(Range range, bool wanted) {
    if (!range.empty()) advise(range, wanted ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

Bytes resident_bytes(Range range) {
    const Bytes page = page_size();
    Bytes resident = 0;
    std::array<unsigned char, 256> pages{};
    // qemu-user answers with a byte for each of its host's pages, which may be smaller than ours.
    constexpr Bytes step = pages.size() * 4_KiB;
    for (Address at = range.begin; at < range.end; at += step) {
        const Range part = Range::at(at, step).intersection(range);
        if (call(SYS_mincore, part, to_word(pages.data())) < 0) continue;
        for (Bytes i = 0; i < part.size() / page; ++i) resident += (pages[i] & 1U) * page;
    }
    return resident;
}

bool is_mapped(Address address) {
    unsigned char resident = 0;
    return kernel(SYS_mincore, align_down(address, page_size()), 1, &resident) != -ENOMEM;
}

bool advise(Range range, int advice) { return call(SYS_madvise, range, advice) == 0; }

bool unprotect(Range range) {
    // Only pkey_mprotect also takes a protection key off.
    return call(SYS_pkey_mprotect, range, read_write) == 0 ||
           call(SYS_mprotect, range, read_write) == 0;
}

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

}  // namespace pinmalloc::heap::os
