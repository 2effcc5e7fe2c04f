#include "dispatch/report_set.h"

#include "base/pool.h"
#include "base/raw_syscall.h"

namespace pinmalloc {
namespace {

// As many as a process may have mappings, by default. Only the part in use is ever touched.
constexpr std::size_t overflow_capacity = 65536;
constexpr Bytes overflow_size = overflow_capacity * sizeof(Report);

}  // namespace

void ReportSet::add(Range range, Whom whom) {
    if (range.empty() || AlreadyReported::covers(range)) return;
    if (count_ < inline_capacity || make_room()) {
        std::construct_at(place(count_++), range, whom);
    } else {
        if (!bracket_for_the_rest_)
            bracket_for_the_rest_.emplace(everywhere, Whom::those_with_after);
        const Report without_bracket(range, whom);
    }
}

bool ReportSet::make_room() {
    if (overflow_ != nullptr) return count_ < inline_capacity + overflow_capacity;
    overflow_ = static_cast<Report*>(map_sparse(overflow_size));
    return overflow_ != nullptr;
}

void ReportSet::unmap_overflow() { kernel(SYS_munmap, overflow_, overflow_size); }

}  // namespace pinmalloc
