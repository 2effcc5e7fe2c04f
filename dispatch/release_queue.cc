#include "dispatch/release_queue.h"

namespace pinmalloc {

void ReleaseQueue::begin(Range range) {
    for (Slot& slot : slots_) {
        std::uint64_t version = slot.version;
        if (state_of(version) != vacant ||
            !slot.version.compare_exchange_strong(version, version + 1)) {
            continue;
        }
        slot.begin = range.begin;
        slot.end = range.end;
        ++slot.version;
        news_ = true;
        return;
    }
    ++unlisted_;
    news_ = true;
}

void ReleaseQueue::end(Range range) {
    for (Slot& slot : slots_) {
        std::uint64_t version = slot.version;
        if (state_of(version) == open && slot.range() == range &&
            slot.version.compare_exchange_strong(version, version + 1)) {
            return;
        }
    }
    // In this order, so that a drain sees at least one of the two.
    overflowed_ = true;
    --unlisted_;
}

}  // namespace pinmalloc
