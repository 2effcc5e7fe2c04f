#include "malloc/system/address_space.h"

#include <span>

#include "malloc/system/os.h"

namespace pinmalloc::heap {
namespace {

// Halfway down to zero is far from the stack, the libraries and the break, and keeps the randomness
// of the kernel's choice.
Address first_frontier() {
    return align_down(address_of(__builtin_frame_address(0)) / 2, huge_page_size);
}

Range map_anywhere(Bytes size, Bytes alignment) {
    const Range padded = Range::at(map_pages(0, size + alignment), size + alignment);
    if (padded.begin == 0) return {};
    const Range aligned = Range::at(align_up(padded.begin, alignment), size);
    os::cancel_map({padded.begin, aligned.begin});
    os::cancel_map({aligned.end, padded.end});
    return aligned;
}

}  // namespace

Range AddressSpace::map(Bytes size, Bytes alignment) {
    const Range wanted = Range::at(claim(size), size);
    const Address got = map_pages(wanted.begin, size);
    if (got == wanted.begin) return wanted;
    if (got == 0) {
        note_unmapped(wanted);
        return {};
    }
    // Somebody else has mapped there. The claim stands, so that we do not try the place again.
    os::cancel_map(Range::at(got, size));
    return map_anywhere(size, alignment);
}

Address AddressSpace::claim(Bytes size) {
    Range* best = nullptr;
    for (Range& hole : std::span(holes_).first(hole_count_)) {
        if (hole.size() >= size && (best == nullptr || hole.begin < best->begin)) best = &hole;
    }
    if (frontier_ == 0) frontier_ = first_frontier();
    Address& start = best != nullptr ? best->begin : frontier_;
    const Address claimed = start;
    start += size;
    if (best != nullptr && best->empty()) remove_hole(best);
    return claimed;
}

bool AddressSpace::borders_a_hole(Range range) const {
    return std::ranges::any_of(std::span(holes_).first(hole_count_), [range](Range hole) {
        return hole.end == range.begin || hole.begin == range.end;
    });
}

void AddressSpace::note_unmapped(Range range) {
    for (std::size_t i = hole_count_; i-- > 0;) {
        if (holes_[i].begin > range.end || holes_[i].end < range.begin) continue;
        range = range.hull(holes_[i]);
        remove_hole(&holes_[i]);
    }
    if (range.end == frontier_) {
        frontier_ = range.begin;
    } else if (room_for_holes() > 0) {
        holes_[hole_count_++] = range;
    }
}

}  // namespace pinmalloc::heap
