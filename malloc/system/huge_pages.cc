#include "malloc/system/huge_pages.h"

#include <sys/prctl.h>

#include <bit>

#include "base/kernel_file.h"
#include "base/lockable.h"
#include "base/settings.h"

namespace pinmalloc::heap {
namespace {

// Each costs a kernel mapping.
constexpr long most_borders = 8000;
constexpr int madv_cold = 20;  // Since Linux 5.4.

bool is_forced() { return settings().huge_pages == Switch::on; }

Bytes lockable() { return has_own_filter ? 0 : lockable_bytes(); }

bool shows_ring() { return KernelFile("/proc/thread-self/maps").contains("[io_uring]"); }

}  // namespace

void HugePages::learn_system() {
    const bool forbidden = settings().huge_pages == Switch::off ||
                           optional_call(SYS_prctl, PR_GET_THP_DISABLE, 0, 0, 0, 0) == 1;
    mode_ = forbidden ? HugePageMode::never : huge_page_mode();
    too_short_ = mode_ == HugePageMode::never ? SIZE_MAX : 0;
    knows_system_ = true;
}

bool HugePages::give(Range frames) {
    // A ring that was made by inline system calls shows only among the mappings. Looking whenever
    // the sum doubles costs little beside the faults.
    const Bytes before = given_.fetch_add(frames.size());
    const bool has_doubled = std::bit_width(before) != std::bit_width(before + frames.size());
    if (has_doubled && !has_ring_ && lockable() < lockable_for_huge_pages && shows_ring()) {
        note_ring();
    }
    if (has_ring_) spare_rings();
    return are_possible(frames.size()) && set(frames, true);
}

// Where the system gives them to all, a block that no ring could pin whole keeps them, as it would
// under glibc.
bool HugePages::spare_rings() {
    const Bytes limit = lockable();
    if (limit >= lockable_for_huge_pages || is_forced()) return false;
    too_short_ = are_given_to_all() ? limit : SIZE_MAX;
    return true;
}

void HugePages::take_back(Range pages) {
    Range frames{align_down(pages.begin, frame_size), align_up(pages.end, frame_size)};
    while (!frames.empty() && !huge_.get(frames.begin)) frames.begin += frame_size;
    while (!frames.empty() && !huge_.get(frames.end - 1)) frames.end -= frame_size;
    if (!frames.empty()) set(frames, false);
}

void HugePages::note_ring() {
    if (has_ring_.exchange(true) || given_ == 0 || !spare_rings()) return;
    huge_.for_each_covered({0, UINTPTR_MAX}, [&](Range covered) {
        for (Address at = covered.begin; at < covered.end; at += frame_size) {
            if (!huge_.get(at)) continue;
            take_back(Range::at(at, 1));
            // The kernel splits a huge page to give this advice to a part of it.
            os::advise(Range::at(at, page_size()), madv_cold);
        }
    });
}

// Newer kernels do not count the pins of a ring that was made with the right to lock anything.
bool HugePages::may_be_pinned() const {
    return KernelFile("/proc/thread-self/status").field("VmPin:").value_or(0) != 0 ||
           (has_ring_ && lockable() == SIZE_MAX && shows_ring());
}

Range HugePages::without_partial(Range range) const {
    const Range rest{huge_.get(range.begin) ? align_up(range.begin, frame_size) : range.begin,
                     huge_.get(range.end - 1) ? align_down(range.end, frame_size) : range.end};
    return rest.intersection(range);
}

long HugePages::borders_added(Range frames, bool huge) const {
    long added = long{huge_.get(frames.begin - 1) != huge} + long{huge_.get(frames.end) != huge};
    for (Address at = frames.begin; at <= frames.end; at += frame_size) {
        added -= long{huge_.get(at - 1) != huge_.get(at)};
    }
    return added;
}

bool HugePages::set(Range frames, bool huge) {
    const long added = borders_added(frames, huge);
    if (added > 0 && borders_ >= most_borders) return false;
    borders_ += added;
    for (Address at = frames.begin; at < frames.end; at += frame_size) huge_.set(at, huge);
    if (!is_forced()) os::advise_huge_pages(frames, huge);
    return true;
}

void HugePages::advise_new(Range range) { os::advise_huge_pages(range, is_forced()); }

void HugePages::repeat(Range range) const {
    while (!range.empty()) {
        const bool huge = huge_.get(range.begin);
        Address end = align_up(range.begin + 1, frame_size);
        while (end < range.end && huge_.get(end) == huge) end += frame_size;
        os::advise_huge_pages(range.intersection({0, end}), huge || is_forced());
        range.begin = end;
    }
}

}  // namespace pinmalloc::heap
