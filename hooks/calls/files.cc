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

bool find_regular_file(FileName file, struct stat& status) {
    const long result = file.path != nullptr
                            ? kernel(SYS_newfstatat, file.descriptor, file.path, &status, 0)
                            : kernel(SYS_fstat, file.descriptor, &status);
    return result == 0 && S_ISREG(status.st_mode);
}

// 0 if it is not known.
long file_system_of(FileName file) {
    struct statfs status {};
    const long opened = file.path != nullptr
                            ? kernel(SYS_openat, file.descriptor, file.path, O_PATH | O_CLOEXEC)
                            : file.descriptor;
    kernel(SYS_fstatfs, opened, &status);
    if (file.path != nullptr && opened >= 0) kernel(SYS_close, opened);
    return status.f_type;
}

// On these, one file goes by two devices.
bool has_unreliable_device(FileName file) {
    const long type = file_system_of(file);
    return type == 0 || type == BTRFS_SUPER_MAGIC || type == OVERLAYFS_SUPER_MAGIC;
}

// The page cache holds a file in folios of up to a huge page. One that a cut only touches cannot be
// split while it is pinned, and then goes whole.
Bytes largest_folio(FileName file, const struct stat& status) {
    const Bytes huge_page = page_size() * (page_size() / sizeof(Address));
    const bool small =
        static_cast<Bytes>(status.st_blksize) <= page_size() && file_system_of(file) == TMPFS_MAGIC;
    return small ? page_size() : huge_page;
}

bool is_mapped(std::uint64_t inode) {
    bool found = false;
    for_each_mapping_of(inode, from_offset(0), 0,
                        [&](const FileMapping& /*mapping*/) { found = true; });
    return found;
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
    static constinit std::atomic<bool> done{false};
    if (!done && record_files_from_proc(everywhere)) done = true;
    return done;
}

void Reports::add_truncation(FileName file, std::uint64_t length) {
    add_cut(file, from_offset(length), true);
}

void Reports::add_hole(FileName file, Extent extent) { add_cut(file, extent, false); }

// A private mapping loses its pages just as a shared one does.
void Reports::add_cut(FileName file, Extent extent, bool truncates) {
    if (!anyone_watches()) {
        cut_ = {file, 0, 0, extent, 0};
        return;
    }
    struct stat status;
    if (!find_regular_file(file, status)) return;
    extent = extent.intersection({0, static_cast<Bytes>(status.st_size)});
    if (extent.empty()) return;
    const std::uint64_t generation = generation_of(status.st_ino);
    cut_ = {file, status.st_dev, status.st_ino, extent, 0};
    if (is_mapped(status.st_ino)) {
        const Bytes folio = largest_folio(file, status);
        // The small page in which a file comes to end stays. Around a hole, some file systems drop
        // it.
        const bool spares_first = truncates && folio == page_size();
        cut_->extent = {(spares_first ? align_up : align_down)(extent.begin, folio),
                        align_up(extent.end, folio)};
        report_cut();
    }
    cut_->generation = generation;
}

void Reports::report_cut() {
    for_each_mapping_of(
        cut_->inode, cut_->extent, cut_->generation, [&](const FileMapping& mapping) {
            if (mapping.is(FileMapping::segment)) return;
            if (mapping.device != cut_->device && !has_unreliable_device(cut_->file)) return;
            forbid_cancellation();
            add(mapping.range);
        });
}

void Reports::report_latecomers() {
    const bool identified = cut_->inode != 0;
    if (!anyone_watches() || (identified && generation_of(cut_->inode) == cut_->generation)) return;
    struct stat status;
    if (!find_regular_file(cut_->file, status)) return;
    const Bytes folio = largest_folio(cut_->file, status);
    const Extent extent{align_down(cut_->extent.begin, folio),
                        align_up(std::min<Bytes>(cut_->extent.end, INT64_MAX), folio)};
    cut_ = {cut_->file, status.st_dev, status.st_ino, extent, cut_->generation};
    report_cut();
}

void Reports::add_aliases(Range range) {
    for_each_recorded(range, [&](Range run, Kind /*kind*/, const FileMapping& source) {
        if (!source.is(FileMapping::shared)) return;
        for_each_mapping_of(source.inode, source.extent_of(run), 0, [&](const FileMapping& other) {
            if (other.same_file(source) && !range.contains(other.range)) add(other.range);
        });
    });
}

// The kernel detaches each piece of the segment that still lies where it was attached.
void Reports::add_segment(Address attached_at) {
    std::optional<std::uint64_t> identifier;
    const auto detach = [&](Range piece) {
        record(piece, Kind::unknown);
        add(piece);
    };
    const auto is_piece = [&](const FileMapping& each) {
        return each.is(FileMapping::segment) && each.origin == attached_at;
    };
    for_each_recorded(Range::at(attached_at, page_size()),
                      [&](Range, Kind, const FileMapping& first) {
                          if (is_piece(first)) identifier = first.inode;
                      });
    if (identifier) {
        return for_each_mapping_of(*identifier, from_offset(0), 0, [&](const FileMapping& each) {
            if (is_piece(each)) detach(each.range);
        });
    }
    // It was attached past the hooks, or has lost its first page.
    const bool read = for_each_mapping([&](const Mapping& mapping) {
        if (!mapping.system_v || mapping.range.begin - mapping.offset != attached_at) return;
        if (!identifier) identifier = mapping.inode;
        if (identifier == mapping.inode) detach(mapping.range);
    });
    if (!read) add(Range::at(attached_at, largest_segment()));
}

Bytes segment_size(int identifier) {
    shmid_ds status{};
    if (kernel(SYS_shmctl, identifier, IPC_STAT, &status) != 0) return 0;
    return align_up(status.shm_segsz, page_size());
}

}  // namespace pinmalloc::hooks
