#include "malloc/system/huge_pages.h"

#include <utility>

#include "base/kernel.h"
#include "base/lockable.h"
#include "base/settings.h"
#include "dispatch/subscribers.h"
#include "malloc/system/residency.h"

namespace pinmalloc::heap {
namespace {

// Each border between frames of different advice costs a kernel mapping.
constexpr long most_borders = 8000;

// A smaller heap lies within the reach of the TLB, and its last huge page would be much of it.
constexpr Bytes least_heap = 6_MiB;

struct alignas(2) System {
    enum class Mode : std::uint8_t { unknown, never, on_advice, always } mode;
    bool has_rings;
};
constinit std::atomic<System> known_system{};

System system() {
    System found = known_system.load(std::memory_order_relaxed);
    if (found.mode != System::Mode::unknown) return found;
    found.mode = System::Mode::on_advice;
    KernelFile("/sys/kernel/mm/transparent_hugepage/enabled").for_each_line([&](const char* line) {
        if (strstr(line, "[always]") != nullptr) found.mode = System::Mode::always;
        if (strstr(line, "[never]") != nullptr) found.mode = System::Mode::never;
    });
    found.has_rings =
        !linux_is_before("5.1") && KernelFile("/proc/sys/kernel/io_uring_disabled").number() != 2;
    known_system.store(found, std::memory_order_relaxed);
    return found;
}

// io_uring charges a whole huge page to RLIMIT_MEMLOCK for one pinned byte, and a program may make
// a ring at any time, with system calls that no hook sees.
constexpr Bytes ample_lockable_memory = 1_GiB;
Bytes lockable_by_rings() { return system().has_rings ? lockable_bytes() : SIZE_MAX; }

bool all_get_huge_pages() { return settings().huge_pages == Switch::on; }

}  // namespace

bool FrameAdvice::add_mapping(Range range) {
    if (!huge_.cover(range)) return false;
    record(range, false);
    os::advise_huge_pages(range, all_get_huge_pages());
    return true;
}

long FrameAdvice::borders_added(Range range, bool huge) const {
    range = {align_down(range.begin, huge_page_size), align_up(range.end, huge_page_size)};
    long added = long{huge_.get(range.begin - 1) != huge} + long{huge_.get(range.end) != huge};
    for (Address at = range.begin; at <= range.end; at += huge_page_size) {
        added -= long{huge_.get(at - 1) != huge_.get(at)};
    }
    return added;
}

void FrameAdvice::record(Range range, bool huge) {
    borders_ += borders_added(range, huge);
    for (Address at = align_down(range.begin, huge_page_size); at < range.end; at += huge_page_size)
        huge_.set(at, huge);
}

void FrameAdvice::set(Range frames, bool huge) {
    while (!frames.empty() && huge_.get(frames.begin) == huge) frames.begin += huge_page_size;
    if (frames.empty() || (borders_ >= most_borders && borders_added(frames, huge) > 0)) return;
    record(frames, huge);
    os::advise_huge_pages(frames, huge);
}

void FrameAdvice::repeat(Range range) const {
    while (!range.empty()) {
        const bool huge = huge_.get(range.begin);
        Address end = align_up(range.begin + 1, huge_page_size);
        while (end < range.end && huge_.get(end) == huge) end += huge_page_size;
        os::advise_huge_pages(range.intersection({0, end}), huge || all_get_huge_pages());
        range.begin = end;
    }
}

Range HugePages::choose(const Request& request) {
    if (settings().huge_pages != Switch::automatic) return {};
    heap_size_ = request.heap_size;
    read_probe(request.kind, request.pages);
    Evidence& evidence = evidence_[static_cast<std::size_t>(request.kind)];
    const bool big = request.kind != Kind::shares_frames;
    if (big) lockable_ = lockable_by_rings();

    Range frames = request.frames;
    evidence.unproven += frames.size();
    // The verdict should be in before the credit runs out.
    const Bytes low_credit = 2 * frames.size() + (big ? 16_MiB : 0);
    const bool overdue = evidence.unproven - frames.size() >= 64_MiB;
    if (evidence.probe.empty() &&
        (evidence.proven == 0 || evidence.credit < low_credit || overdue)) {
        evidence.probe = Range::at(frames.begin, huge_page_size);
        evidence.touched = evidence.looks = 0;
        frames.begin = evidence.probe.end;
    }
    if (heap_size_ < least_heap && !big) return {};
    Range huge = frames.intersection(Range::at(frames.begin, evidence.credit));
    evidence.credit -= huge.size();
    if (lockable_ < ample_lockable_memory) huge = {};

    // Where the system gives huge pages to all, glibc's big blocks have them, but for their ends.
    // To go without would be as wrong for a dense block as it is right for a sparse one.
    const bool rings_are_safe = lockable_ >= ample_lockable_memory ||
                                (request.pages.size() > lockable_ && !anyone_subscribed());
    if (big && system().mode == System::Mode::always && !evidence.sparse && rings_are_safe) {
        const Range inner{align_up(request.pages.begin + 64_KiB, huge_page_size),
                          align_down(request.pages.end - 64_KiB, huge_page_size)};
        huge = huge.hull(frames.intersection(inner));
    }
    return huge;
}

void HugePages::read_probe(Kind kind, Range pages_in_making) {
    Evidence& evidence = evidence_[static_cast<std::size_t>(kind)];
    Range probe = evidence.probe;
    if (probe.contains(pages_in_making.begin)) probe.end = pages_in_making.begin;
    if (probe.empty() || system().mode == System::Mode::never) return;
    Residency residency;
    const Bytes touched = residency.is_known() ? residency.touched_bytes(probe) : 0;
    // Programs often allocate several arrays before they touch any.
    if (touched == 0) {
        if (++evidence.looks == 4) evidence.credit = std::min(evidence.credit, first_credit);
        if (evidence.looks == (kind == Kind::shares_frames ? 2 : 16)) evidence.probe = {};
        return;
    }
    const bool sparse = touched < probe.size() / 8 * 5;
    // It may still be filling, as the end of a block that grows is.
    if (sparse && touched > std::exchange(evidence.touched, touched)) return;
    evidence.probe = {};
    evidence.sparse = sparse;
    evidence.proven =
        evidence.sparse ? 0 : std::min(evidence.proven + evidence.unproven, heap_size_);
    evidence.unproven = 0;
    if (evidence.sparse) {
        evidence.credit = 0;
    } else if (kind == Kind::shares_frames) {
        evidence.credit = align_up(std::clamp(evidence.proven, 16_MiB, 48_MiB), huge_page_size);
        lockable_ = lockable_by_rings();
    } else {
        // The heap is not called while a big block is being filled, so that needs more in advance.
        evidence.credit = first_credit + align_up(2 * evidence.proven, huge_page_size);
    }
}

void HugePages::before_release(Range range) {
    for (const Kind kind : {Kind::shares_frames, Kind::big, Kind::big_zeroed}) {
        Evidence& evidence = evidence_[static_cast<std::size_t>(kind)];
        if (!evidence.probe.overlaps(range)) continue;
        evidence.touched = SIZE_MAX;  // It will fill no further.
        read_probe(kind, {});
        evidence.probe = {};
    }
}

void HugePages::forget_system() { known_system.store({}, std::memory_order_relaxed); }

}  // namespace pinmalloc::heap
