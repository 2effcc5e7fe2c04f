#include "hooks/calls/map_change.h"

#include <pinmalloc/pinmalloc.h>
#include <sys/stat.h>

#include "dispatch/coverage.h"
#include "hooks/calls/files.h"
#include "hooks/calls/huge_pages.h"

namespace pinmalloc::hooks {
namespace {

// Each piece of shared anonymous memory is a file of its own, on a device that does not exist.
FileMapping nameless_file() {
    static constinit std::atomic<std::uint64_t> count{0};
    return {.device = UINT64_MAX, .inode = ++count, .range = {}};
}

void record_mmap(const Call& call, Range range) {
    report_missed_unmapping(range);
    const int flags = call.get<int>(3);
    const int type = flags & MAP_TYPE;
    const bool shared = type == MAP_SHARED || type == (MAP_SHARED | MAP_PRIVATE);
    const bool anonymous = (flags & MAP_ANONYMOUS) != 0;
    if (anonymous && type == MAP_PRIVATE) {
        record(range, anonymous_kind(call.get<int>(2)));
        return;
    }
    FileMapping mapping;
    struct stat status;
    if (!anonymous && kernel(SYS_fstat, call.get<int>(4), &status) == 0 &&
        S_ISREG(status.st_mode)) {
        mapping = {status.st_dev, status.st_ino, range.begin - call.arguments[5], range};
        if (status.st_blksize > static_cast<long>(page_size()) &&
            may_start_huge_page(range.begin)) {
            mapping.range.end = align_up(range.end, page_size_of_file(call.get<int>(4)));
        }
    } else if (shared) {
        mapping = nameless_file();
        mapping.origin = range.begin;
        mapping.range = range;
    } else {
        record(range, Kind::foreign);
        return;
    }
    mapping.traits = shared ? FileMapping::shared : 0UL;
    record(mapping);
}

void record_shmat(int identifier, Address address) {
    const Bytes page =
        may_start_huge_page(address) ? page_size_of_segment(identifier) : page_size();
    const Range range = Range::at(address, align_up(segment_size(identifier), page));
    report_missed_unmapping(range);
    record({.inode = static_cast<std::uint64_t>(identifier),
            .origin = address,
            .range = range,
            .traits = FileMapping::shared | FileMapping::segment});
}

}  // namespace

void ask_proc(Range range) {
    if (range.empty()) return;
    record(range, Kind::foreign);
    if (!record_files_from_proc(range)) drop_coverage(PINMALLOC_SEES_FILES);
}

// It is too late for rule 1, but not for a cache: nobody can have used the new pages yet.
void report_missed_unmapping(Range fresh) {
    if (!anyone_subscribed()) return;
    for_each_recorded(fresh, [](Range run, Kind kind, const FileMapping& /*mapping*/) {
        if (kind == Kind::anonymous || kind == Kind::object || kind == Kind::stack)
            const Report report(run, Whom::those_with_after);
    });
}

MapChange::MapChange(const Call& call, Unmapping unmapping) : call_(call), unmapping_(unmapping) {
    // On some architectures this very question comes back through the hooks.
    if (call.number == SYS_brk && call.arguments[0] != 0) old_break_ = kernel(SYS_brk, 0);
    if (call.number == SYS_remap_file_pages) look_at_source(unmapping.target);
    if (call.number == SYS_mremap)
        look_at_source(
            Range::at(call.arguments[0], std::max<Bytes>(call.arguments[1], 1)).whole_pages());
    if (!unmapping.source.empty()) held_files_ |= record(unmapping.source, Kind::unknown);
    // Not `unknown`: in the heap that would pass for the heap's own.
    if (!unmapping.target.empty()) held_files_ |= record(unmapping.target, Kind::foreign);
}

void MapChange::look_at_source(Range source) {
    for_each_recorded(source, [&](Range run, Kind kind, const FileMapping& mapping) {
        if (run.begin == source.begin) {
            source_kind_ = kind == Kind::object || kind == Kind::stack ? Kind::unknown : kind;
            source_file_ = mapping;
        } else if (kind != source_kind_ || !mapping.same_file(source_file_) ||
                   mapping.origin != source_file_.origin) {
            source_kind_ = Kind::unknown;
        }
        held_files_ |= kind == Kind::file;
    });
}

void MapChange::record_source_at(Range range, Address moved_by) {
    if (source_kind_ == Kind::file) {
        record({source_file_.device, source_file_.inode, source_file_.origin + moved_by, range,
                source_file_.traits});
    } else if (source_kind_ != Kind::unknown) {
        record(range, source_kind_);
    } else if (held_files_) {
        ask_proc(range);
    } else {
        // Only the heap's own move leaves the heap's pages at a target.
        const bool stranger =
            range.overlaps(unmapping_.target) && !AlreadyReported::covers(unmapping_.source);
        record(range, stranger ? Kind::foreign : Kind::unknown);
    }
}

void MapChange::finish(long result) {
    const auto& arguments = call_.arguments;
    const auto [source, target] = unmapping_;
    if (is_error(result)) {
        if (call_.number == SYS_mremap) record_source_at(source, 0);
        if (held_files_ && call_.number != SYS_mremap) ask_proc(source);
        if (held_files_) ask_proc(target);
        return;
    }
    const auto grown = [](Address from, Address to) {
        if (from < to)
            record({align_up(from, page_size()), align_up(to, page_size())}, Kind::anonymous);
    };
    switch (call_.number) {
        case SYS_mmap:
            return record_mmap(call_, Range::at(result, arguments[1]).whole_pages().hull(target));
        case SYS_shmat: return record_shmat(call_.get<int>(0), result);
        case SYS_brk: return grown(old_break_ != 0 ? old_break_ : result, result);
        case sys_sbrk: return grown(result, result + arguments[0]);
        case SYS_remap_file_pages:
            return record_source_at(
                target, target.begin - arguments[3] * page_size() - source_file_.origin);
        case SYS_mremap:
            if ((call_.get<int>(3) & mremap_dontunmap) != 0) record_source_at(source, 0);
            if (result == arguments[0] && call_.get<Bytes>(2) <= call_.get<Bytes>(1)) return;
            if (result != arguments[0]) report_missed_unmapping(pages(result, arguments[2]));
            return record_source_at(Range::at(result, arguments[2]).whole_pages().hull(target),
                                    result - arguments[0]);
        default: return;
    }
}

}  // namespace pinmalloc::hooks
