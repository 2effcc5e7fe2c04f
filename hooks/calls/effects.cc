#include "hooks/calls/effects.h"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <linux/seccomp.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/uio.h>

#include <span>

#include "base/filter.h"
#include "base/readable.h"
#include "base/relaxed.h"
#include "dispatch/participants.h"
#include "hooks/calls/advice.h"
#include "hooks/calls/host.h"
#include "hooks/calls/huge_pages.h"

namespace pinmalloc::hooks {
namespace {

constexpr int falloc_write_zeroes = 0x80;

constinit Relaxed<bool> any_hidden_from_children;

Range first_two_arguments(const Call& call) { return pages(call.arguments[0], call.arguments[1]); }

Range mmap_target(const Call& call) {
    const int flags = call.get<int>(3);
    if ((flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) != MAP_FIXED) return {};
    if ((flags & MAP_ANONYMOUS) == 0 && call.get<int>(4) < 0) return {};
    if ((flags & MAP_ANONYMOUS) == 0 && may_start_huge_page(call.arguments[0])) {
        return pages(call.arguments[0], call.arguments[1], page_size_of_file(call.get<int>(4)));
    }
    if ((flags & MAP_HUGETLB) == 0) return first_two_arguments(call);
    return pages(call.arguments[0], call.arguments[1], page_size_of_hugetlb_flags(flags));
}

Unmapping remapping(const Call& call) {
    const int flags = call.get<int>(3);
    const Bytes page = page_size_of_mapping(call.arguments[0]);
    const Range old = pages(call.arguments[0], call.arguments[1], page);
    const Range resized = pages(call.arguments[0], call.arguments[2], page);
    const bool may_move = (flags & MREMAP_MAYMOVE) != 0;
    const bool must_move = (flags & (MREMAP_FIXED | mremap_dontunmap)) != 0;
    if (resized.empty() || (must_move && !may_move)) return {};
    if ((flags & MREMAP_FIXED) != 0) {
        const Range target = pages(call.arguments[4], call.arguments[2], page);
        return target.empty() || target.overlaps(old) ? Unmapping{} : Unmapping{old, target};
    }
    // Whether a mapping can grow where it lies is not known beforehand.
    if (must_move || (may_move && resized.end > old.end)) return {old, {}};
    return {{resized.end, old.end}, {}};
}

Range shmat_target(const Call& call) {
    const int flags = call.get<int>(2);
    Address address = call.arguments[1];
    if ((flags & SHM_RND) != 0) address = align_down(address, SHMLBA);
    if ((flags & SHM_REMAP) == 0 || address == 0) return {};
    const int segment = call.get<int>(0);
    const Bytes page = may_start_huge_page(address) ? page_size_of_segment(segment) : page_size();
    return pages(address, segment_size(segment), page);
}

// This call alone rounds both its address and its length down.
Range rearranged_pages(const Call& call) {
    if (call.arguments[2] != 0) return {};
    const Bytes page = page_size();
    return pages(align_down(call.arguments[0], page), align_down(call.arguments[1], page));
}

Range below_break(Address wanted, Address current) {
    const Range lost{align_up(wanted, page_size()), align_up(current, page_size())};
    if (wanted >= current || lost.empty()) return {};
    // The kernel refuses a break below the first one, as in brk(1), but does not tell where that
    // is.
    const bool in_a_gap = kernel(SYS_msync, lost.begin, page_size(), MS_ASYNC) == -ENOMEM;
    return in_a_gap && wanted < getauxval(AT_PHDR) && getauxval(AT_PHDR) < current ? Range{} : lost;
}

Range brk_loss(Address wanted) {
    return wanted != 0 ? below_break(wanted, kernel(SYS_brk, 0)) : Range{};
}

Range sbrk_loss(long increment) {
    if (increment >= 0) return {};
    const Address current = kernel(SYS_brk, 0);
    return below_break(current + increment, current);
}

// The ranges of a process_madvise on this process. Two dry runs find out: another process takes
// none of the advice that matters here, and the kernel reads the vector before the descriptor.
std::span<const iovec> advised_ranges(const Call& call) {
    const auto& [process, vector, count, advice, flags, unused] = call.arguments;
    if (count == 0 || call.get<int>(0) == -1 ||
        kernel(sys_process_madvise, process, vector, 0, advice, flags) != 0 ||
        kernel(sys_process_madvise, -1, vector, count, advice, flags) != -EBADF) {
        return {};
    }
    return {call.get<const iovec*>(1), call.get<std::size_t>(2)};
}

// Calls `visit(Range, advice)` for the ranges of a madvise or process_madvise whose advice matters.
template <typename Visit>
void for_each_advised(const Call& call, bool (*matters)(int), Visit visit) {
    const int advice = call.get<int>(call.number == SYS_madvise ? 2 : 3);
    if (!matters(advice)) return;
    if (call.number == SYS_madvise) return visit(first_two_arguments(call), advice);
    for (const iovec& part : advised_ranges(call)) {
        visit(pages(address_of(part.iov_base), part.iov_len), advice);
    }
}

void report_fallocate(const Call& call, Reports& reports) {
    const auto& [file, mode, offset, length, unused, unused_too] = call.arguments;
    if (offset < 0 || length <= 0) return;
    if ((mode & (FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE)) != 0) {
        reports.add_hole({call.get<int>(0)}, from_offset(offset));
    } else if ((mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE | falloc_write_zeroes)) != 0) {
        reports.add_hole({call.get<int>(0)}, Extent::at(offset, length));
    }
}

void report_open(int folder, const char* path, long flags, Reports& reports) {
    const bool must_be_new = (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);
    if ((flags & (O_TRUNC | O_PATH)) != O_TRUNC || must_be_new || path == nullptr) return;
    reports.add_truncation({folder, path}, 0);
}

// The flags lead a structure that the kernel reads before it finds that the path is empty.
long openat2_flags(const Call& call) {
    const char* path = call.get<const char*>(1);
    static constexpr char no_path = '\0';
    const bool readable = path != &no_path && kernel(sys_openat2, -1, &no_path, call.arguments[2],
                                                     call.arguments[3]) == -ENOENT;
    return readable ? *call.get<const long*>(2) : 0;
}

void report_file_releases(const Call& call, Reports& reports) {
    const auto& arguments = call.arguments;
    const int descriptor = call.get<int>(0);
    const auto path = [&](std::size_t index) { return call.get<const char*>(index); };
    switch (call.number) {
        case SYS_ftruncate: return reports.add_truncation({descriptor}, arguments[1]);
        case SYS_truncate: return reports.add_truncation({AT_FDCWD, path(0)}, arguments[1]);
        case SYS_fallocate: return report_fallocate(call, reports);
        case sys_creat: return report_open(AT_FDCWD, path(0), O_TRUNC, reports);
        case sys_open: return report_open(AT_FDCWD, path(0), arguments[1], reports);
        case SYS_openat: return report_open(descriptor, path(1), arguments[2], reports);
        case sys_openat2: return report_open(descriptor, path(1), openat2_flags(call), reports);
        default: return;
    }
}

// The pages that a call asks to move to another NUMA node or address, which a pin forbids.
Range migrating_pages(const Call& call) {
    if (call.number == SYS_ioctl) {  // UFFDIO_MOVE, whose words are the target, source and length.
        const auto* words = call.get<const Address*>(2);
        return is_readable(words + 1) && is_readable(words + 2) ? pages(words[1], words[2])
                                                                : Range{};
    }
    if (call.number == SYS_mbind) {
        return (call.arguments[5] & (MPOL_MF_MOVE | MPOL_MF_MOVE_ALL)) != 0
                   ? first_two_arguments(call)
                   : Range{};
    }
    if (call.get<pid_t>(0) != 0 && call.get<pid_t>(0) != kernel(SYS_getpid)) return {};
    if (call.number == SYS_migrate_pages) return everywhere;
    Range all;
    const auto* listed = call.get<const Address*>(2);
    for (Bytes i = 0; call.arguments[3] != 0 && i < call.get<Bytes>(1); ++i) {
        if ((i == 0 || address_of(listed + i) % page_size() < sizeof *listed) &&
            !is_readable(listed + i))
            break;
        all = all.hull(Range::at(listed[i], 1).whole_pages());
    }
    return all;
}

void mark(Range range, Mark kind) {
    if (!range.empty() && !AlreadyReported::covers(range)) host.note_mark(range, kind);
}

}  // namespace

Unmapping unmapping_of(const Call& call) {
    switch (call.number) {
        case SYS_munmap: return {first_two_arguments(call), {}};
        case SYS_brk: return {brk_loss(call.arguments[0]), {}};
        case sys_sbrk: return {sbrk_loss(call.arguments[0]), {}};
        case SYS_mmap: return {{}, mmap_target(call)};
        case SYS_shmat: return {{}, shmat_target(call)};
        case SYS_remap_file_pages: return {{}, rearranged_pages(call)};
        case SYS_mremap: return remapping(call);
        default: return {};
    }
}

void report_releases(const Call& call, Unmapping unmapping, Reports& reports) {
    switch (call.number) {
        case SYS_madvise:
        case sys_process_madvise:
            return for_each_advised(call, discards, [&](Range range, int advice) {
                reports.add(range);
                if (advice == MADV_REMOVE) reports.add_aliases(range);
            });
        case SYS_shmdt:
            if (!pages(call.arguments[0], 1).empty()) reports.add_segment(call.arguments[0]);
            return;
        case SYS_ioctl:
        case SYS_mbind:
        case SYS_move_pages:
        case SYS_migrate_pages:
            // LAM's handlers are spared: they would deregister what is in use, and nothing goes
            // stale.
            return reports.add(migrating_pages(call), Whom::not_classic);
        default:
            reports.add(unmapping.source);
            reports.add(unmapping.target);
            return report_file_releases(call, reports);
    }
}

void note_protection(Address address, Bytes length, int protection) {
    if (protection != PROT_NONE) record_access(pages(address, length));
    if (protection != (PROT_READ | PROT_WRITE)) mark(Range::at(address, length), Mark::protection);
}

void note_events(const Call& call) {
    // Libraries try these calls without a filter, to see whether the kernel has them.
    const bool sets_filter =
        call.arguments[2] != 0 &&
        ((call.number == SYS_prctl && call.get<int>(0) == PR_SET_SECCOMP) ||
         (call.number == SYS_seccomp && call.get<int>(0) == SECCOMP_SET_MODE_FILTER));
    if (sets_filter) {
        has_own_filter = true;
        const bool to_all =
            call.number == SYS_seccomp && (call.arguments[1] & SECCOMP_FILTER_FLAG_TSYNC) != 0;
        for_each_participant([&](Participant& each) { each.note_own_filter(to_all); });
    }
    if (call.number == sys_io_uring_setup) host.note_event(Event::ring);
}

void note_marks(const Call& call, Unmapping unmapping) {
    switch (call.number) {
        case SYS_mprotect:
            return note_protection(call.arguments[0], call.arguments[1], call.get<int>(2));
        case SYS_pkey_mprotect:
            // A key can take all rights away at any time.
            if (call.get<int>(3) > 0) mark(first_two_arguments(call), Mark::lasting);
            return note_protection(call.arguments[0], call.arguments[1], call.get<int>(2));
        case SYS_mbind: return mark(first_two_arguments(call), Mark::policy);
        case SYS_set_mempolicy: return host.note_event(Event::thread_policy);
        case SYS_mlock:
        case SYS_mlock2:
        case SYS_munlock:
            return mark(Range::at(call.arguments[0], call.arguments[1]).whole_pages(), Mark::lock);
        case SYS_madvise:
        case sys_process_madvise:
            return for_each_advised(call, leaves_mark, [](Range range, int advice) {
                if (advice == MADV_DONTFORK) any_hidden_from_children.change_to(true);
                mark(range, *mark_of(advice));
            });
        default: return mark(unmapping.target, Mark::lasting);
    }
}

bool hides_pages_from_children() { return any_hidden_from_children; }

}  // namespace pinmalloc::hooks
