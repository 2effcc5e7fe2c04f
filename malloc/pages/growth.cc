#include "malloc/pages/growth.h"

namespace pinmalloc::heap {
namespace {

constexpr Bytes longest_step = 14_MiB;
constexpr Bytes room_below_buffers = 2 * longest_step;
constexpr Bytes locked_step = 256_KiB;

// Vacant addresses cost nothing. So there is a gap for the block that is expected to grow, and for
// any that is so big that it could not move under the limit.
Bytes gap_after(Bytes request, bool may_grow, Bytes limit) {
    if (request < Growth::least_with_gap) return 0;
    const Bytes gap = request >= limit / 16 ? limit - std::min(limit, request)
                      : may_grow            ? 16 * request
                                            : 0;
    return align_up(std::min(gap, 256_GiB), frame_size);
}

Range map_anywhere(Bytes size) {
    const Range padded = Range::at(os::map(0, size + Pages::grain()), size + Pages::grain());
    if (padded.begin == 0) return {};
    const Range aligned = Range::at(align_up(padded.begin, Pages::grain()), size);
    os::cancel_map({padded.begin, aligned.begin});
    os::cancel_map({aligned.end, padded.end});
    return aligned;
}

}  // namespace

Bytes Growth::boundary() {
    is_locked_ = mapped_ != 0 && os::locks_new_mappings();
    return is_locked_ ? locked_step : frame_size;
}

Growth::Grown Growth::grow(Bytes request, Bytes heap_size, For purpose) {
    const auto claim = [&](Bytes size, Bytes boundary, Bytes gap) {
        const Locked locked(mutex);
        return space_.claim(size, boundary, gap, purpose == For::buffer ? room_below_buffers : 0);
    };
    const Bytes limit = heap_size + request < least_with_gap ? SIZE_MAX : os::address_space_limit();
    const Bytes gap = gap_after(request, purpose == For::growing_block, limit);
    const Bytes end = boundary();
    const Bytes step =
        gap != 0 || is_locked_ ? 0 : std::min({heap_size / 2, limit / 64, longest_step});
    const Range range = map(claim(std::max(request, step), end, gap), true);
    if (!range.empty()) return {range, gap != 0};
    return {map(claim(request, Pages::grain(), 0), true)};
}

Range Growth::grow_at(Address begin, Bytes least, Bytes most) {
    for (const Bytes size : {align_up(begin + most, frame_size) - begin, least}) {
        mutex.lock();
        const Range claimed = space_.claim_at(begin, least, size);
        mutex.unlock();
        if (claimed.empty()) break;
        if (const Range range = map(claimed, false); !range.empty()) return range;
    }
    return {};
}

// If somebody else is in the way, the claim stands, so that the place is not tried again.
Range Growth::map(Range claimed, bool anywhere) {
    Range range = Range::at(os::map(claimed.begin, claimed.size()), claimed.size());
    const bool is_refused = range.begin == 0;
    if (!is_refused && range != claimed) {
        os::cancel_map(range);
        range = anywhere ? map_anywhere(claimed.size()) : Range{};
        if (range.empty()) return {};
    }
    {
        const Locked locked(mutex);
        if (is_refused || !huge_pages.cover(range) || !map_->add_mapping(range)) {
            if (!is_refused) os::cancel_map(range);
            space_.give_back(is_refused ? claimed : range);
            return {};
        }
        mapped_ = mapped_ + range.size();
    }
    HugePages::advise_new(range);
    return range;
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
    space_.give_back(range);
}

}  // namespace pinmalloc::heap
