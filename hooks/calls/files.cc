#include "hooks/calls/files.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <atomic>

#include "base/maps_file.h"

namespace pinmalloc::hooks {
namespace {

// One generation for each hash of an inode number: 0 if no such file was ever mapped, and a new odd
// value after each mapping. A search that finds nothing clears it, unless a mapping came in the
// meantime.
using Generation = std::atomic<std::uint32_t>;
constinit std::array<Generation, 65536> generations{};
constinit Generation next_generation{1};

// A search can overlook a mapping that moves. So it clears a generation to this even value, which
// holds only until the next move.
constinit Generation cleared{2};

bool may_be_mapped(std::uint32_t generation) { return generation != 0 && generation != cleared; }

constinit std::atomic<bool> tracking{false};
constinit std::atomic<bool> filter_is_complete{false};
constinit std::atomic<bool> some_file_has_aliases{false};

// The hull of all mappings of files and segments: the answer when /proc gives none.
constinit std::atomic<Address> lowest{UINTPTR_MAX};
constinit std::atomic<Address> highest{0};

Range hull() { return {lowest, highest}; }

void widen_hull(Range range) {
    for (Address old = lowest;
         range.begin < old && !lowest.compare_exchange_weak(old, range.begin);) {
    }
    for (Address old = highest;
         range.end > old && !highest.compare_exchange_weak(old, range.end);) {
    }
}

// Neighbouring inodes share a page of the filter, so little of it is ever touched.
Generation& generation_of(std::uint64_t inode) { return generations[inode % generations.size()]; }

void note_file(std::uint64_t inode, bool shared) {
    const std::uint32_t old = generation_of(inode).exchange(next_generation.fetch_add(2));
    if (may_be_mapped(old) && shared && !some_file_has_aliases) some_file_has_aliases = true;
}

void note_remapping(const Call& call, Address now_at) {
    if (hull().contains(call.get<Address>(0))) widen_hull(Range::at(now_at, call.get<Bytes>(2)));
    if (!tracking) return;
    if (now_at != call.get<Address>(0)) cleared += 2;
    // What it gains or leaves behind may be mapped elsewhere too.
    const bool gains = call.get<Bytes>(2) > call.get<Bytes>(1);
    if (gains || (call.get<int>(3) & mremap_dontunmap) != 0) some_file_has_aliases = true;
}

bool find_regular_file(FileName file, struct stat& status) {
    const long result = file.path != nullptr
                            ? kernel(SYS_newfstatat, file.descriptor, file.path, &status, 0)
                            : kernel(SYS_fstat, file.descriptor, &status);
    return result == 0 && S_ISREG(status.st_mode);
}

// On these, stat and /proc give one file two different devices.
bool has_unreliable_device(FileName file) {
    struct statfs status {};
    const long opened = file.path != nullptr
                            ? kernel(SYS_openat, file.descriptor, file.path, O_PATH | O_CLOEXEC)
                            : file.descriptor;
    const bool known = kernel(SYS_fstatfs, opened, &status) == 0;
    if (file.path != nullptr && opened >= 0) kernel(SYS_close, opened);
    return !known || status.f_type == BTRFS_SUPER_MAGIC || status.f_type == OVERLAYFS_SUPER_MAGIC;
}

Extent extent_of(const Mapping& mapping, Range part) {
    return Extent::at(mapping.offset + (part.begin - mapping.range.begin), part.size());
}

Range addresses_of(const Mapping& mapping, Extent extent) {
    const Extent common = extent.intersection(extent_of(mapping, mapping.range));
    return Range::at(mapping.range.begin + (common.begin - mapping.offset), common.size());
}

// `extent` is whole pages. A private mapping loses its pages just as a shared one does.
void report_extent(FileName file, const struct stat& status, Extent extent, ReportSet& reports) {
    Generation& generation = generation_of(status.st_ino);
    std::uint32_t seen = generation;
    if (extent.empty() || (!may_be_mapped(seen) && filter_is_complete)) return;
    const std::uint32_t if_none_is_found = cleared;

    reports.forbid_cancellation();
    bool slot_is_needed = false;
    const bool read = for_each_mapping([&](const Mapping& mapping) {
        if (!mapping.of_file() || &generation_of(mapping.inode) != &generation) return;
        slot_is_needed = true;
        if (mapping.inode != status.st_ino) return;
        if (mapping.device != status.st_dev && !has_unreliable_device(file)) return;
        reports.add(addresses_of(mapping, extent));
    });
    if (!read) reports.add(hull());
    if (read && !slot_is_needed) generation.compare_exchange_strong(seen, if_none_is_found);
}

Bytes largest_segment() {
    shm_info usage{};
    Bytes largest = 0;
    for (long index = kernel(SYS_shmctl, 0, SHM_INFO, &usage); index >= 0; --index) {
        shmid_ds status{};
        if (kernel(SYS_shmctl, index, SHM_STAT, &status) < 0 || status.shm_nattch == 0) continue;
        largest = std::max(largest, status.shm_segsz);
    }
    return largest;
}

}  // namespace

bool start_tracking_files() {
    if (filter_is_complete) return true;
    tracking = true;
    const bool read = for_each_mapping([](const Mapping& mapping) {
        if (mapping.inode == 0 && !mapping.system_v) return;
        widen_hull(mapping.range);
        note_file(mapping.inode, mapping.shared);
    });
    if (read) filter_is_complete = true;
    return read;
}

void note_mapping(const Call& call, long result) {
    if (is_error(result)) return;
    if (call.number == SYS_mmap && (call.get<int>(3) & MAP_ANONYMOUS) == 0) {
        widen_hull(Range::at(result, call.get<Bytes>(1)));
        struct stat status;
        if (tracking && find_regular_file({call.get<int>(4)}, status)) {
            note_file(status.st_ino, (call.get<int>(3) & MAP_SHARED) != 0);
        }
    } else if (call.number == SYS_mremap) {
        note_remapping(call, result);
    } else if (call.number == SYS_remap_file_pages) {
        some_file_has_aliases = true;
    } else if (call.number == SYS_shmat && tracking) {
        note_file(call.get<int>(0), true);
    }
}

void report_truncation(FileName file, std::uint64_t length, ReportSet& reports) {
    struct stat status;
    if (!find_regular_file(file, status) || length >= static_cast<Bytes>(status.st_size)) return;
    const Extent lost{align_up(length, page_size()), align_up(status.st_size, page_size())};
    report_extent(file, status, lost, reports);
}

// Some file systems drop the pages that a hole only touches, too.
void report_hole(FileName file, Extent extent, ReportSet& reports) {
    struct stat status;
    if (!find_regular_file(file, status)) return;
    const Extent lost = extent.intersection({0, static_cast<Bytes>(status.st_size)});
    report_extent(file, status, lost.whole_pages(), reports);
}

void report_aliases(Range range, ReportSet& reports) {
    if (filter_is_complete && !some_file_has_aliases) return;
    bool read = true;
    const auto report_others = [&](const Mapping& source) {
        if (!source.shared || !source.range.overlaps(range)) return;
        const Extent hole = extent_of(source, source.range.intersection(range));
        read &= for_each_mapping([&](const Mapping& other) {
            if (other.inode != source.inode || other.device != source.device) return;
            const Range lost = addresses_of(other, hole);
            if (!range.contains(lost)) reports.add(lost);
        });
    };
    if (!for_each_mapping(report_others) || !read) reports.add(hull());
}

// The kernel detaches each piece of the segment that still lies where it was attached.
void report_segment(Address attached_at, ReportSet& reports) {
    std::optional<std::uint64_t> identifier;
    const bool read = for_each_mapping([&](const Mapping& mapping) {
        if (!mapping.system_v || mapping.range.begin - mapping.offset != attached_at) return;
        if (!identifier) identifier = mapping.inode;
        if (identifier == mapping.inode) reports.add(mapping.range);
    });
    if (!read) reports.add(Range::at(attached_at, largest_segment()));
}

Bytes segment_size(int identifier) {
    shmid_ds status{};
    if (kernel(SYS_shmctl, identifier, IPC_STAT, &status) != 0) return 0;
    return align_up(status.shm_segsz, page_size());
}

}  // namespace pinmalloc::hooks
