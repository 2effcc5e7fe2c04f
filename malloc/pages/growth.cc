#include "malloc/pages/growth.h"

namespace pinmalloc::heap {
namespace {

// realloc cannot move a block without holding it twice, and copying is slow. Vacant addresses cost
// nothing, so there is a gap for the block that is expected to grow, and for any that is so big
// that a second one would not fit under the limit.
Bytes gap_after(Bytes request, bool may_grow, Bytes limit) {
    if (request < HugePages::big_block) return 0;
    const Bytes gap = request >= limit / 16 ? limit - std::min(limit, request)
                      : may_grow            ? 16 * request
                                            : 0;
    return align_up(std::min(gap, 256_GiB), huge_page_size);
}

}  // namespace

Bytes Growth::step(Bytes request, Bytes heap_size, Bytes limit) const {
    // Under mlockall all that is mapped takes memory at once, and counts towards a small limit.
    if (!newest_.empty() && os::is_locked(newest_.end - 1)) return std::max(request, 256_KiB);
    const Bytes ahead = std::min({heap_size / 2, limit / 64, 32_MiB});
    return align_up(std::max(request, ahead), huge_page_size);
}

Range Growth::grow(Bytes request, Bytes heap_size, bool may_grow) {
    const Locked locked(mutex);
    const Bytes limit = os::address_space_limit();
    const Bytes gap = gap_after(request, may_grow, limit);
    // With a gap, other blocks would settle between it and this one.
    const Range range =
        enter(space_.map(step(request, gap != 0 ? 0 : heap_size, limit), Pages::grain(), gap));
    return !range.empty() ? range : enter(space_.map(request, Pages::grain()));
}

Range Growth::grow_at(Address begin, Bytes request, Bytes block_size) {
    const Locked locked(mutex);
    if (!space_.is_vacant(begin)) return {};
    Range range =
        space_.map_at(begin, request, step(request, block_size / 4, os::address_space_limit()));
    if (range.empty()) range = space_.map_at(begin, request, request);
    return enter(range);
}

Range Growth::enter(Range range) {
    if (range.empty()) return {};
    if (!advice.add_mapping(range) || !map_->add_mapping(range)) {
        os::cancel_map(range);
        space_.note_unmapped(range);
        return {};
    }
    newest_ = range;
    mapped_ = mapped_ + range.size();
    return range;
}

bool Growth::has_gap_at(Address address) {
    const Locked locked(mutex);
    return space_.has_gap_at(address);
}

void Growth::end_gap(Address address) {
    const Locked locked(mutex);
    space_.end_gap(address);
}

bool Growth::should_unmap(Range run, Bytes shortest_hole) {
    const Locked locked(mutex);
    // Half of the holes are saved for when nothing else helps.
    const std::size_t most = AddressSpace::most_holes / (shortest_hole == 0 ? 1 : 2);
    // Widening a hole costs no further mapping, and keeps short runs from splitting it.
    return space_.borders_a_hole(run) ||
           (run.size() >= shortest_hole && space_.hole_count() < most);
}

void Growth::note_unmapped(Range range) {
    const Locked locked(mutex);
    PINMALLOC_ASSERT(range.size() <= mapped_);
    mapped_ = mapped_ - range.size();
    advice.remove_mapping(range);
    space_.note_unmapped(range);
}

}  // namespace pinmalloc::heap
