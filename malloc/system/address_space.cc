#include "malloc/system/address_space.h"

#include "base/assert.h"
#include "malloc/system/os.h"

namespace pinmalloc::heap {
namespace {

// Halfway down to zero is far from the stack, the libraries and the break, and keeps the randomness
// of the kernel's choice.
Address first_frontier() {
    return align_down(address_of(__builtin_frame_address(0)) / 2, huge_page_size);
}

Range map_anywhere(Bytes size, Bytes alignment) {
    const Range padded = Range::at(os::map(0, size + alignment), size + alignment);
    if (padded.begin == 0) return {};
    const Range aligned = Range::at(align_up(padded.begin, alignment), size);
    os::cancel_map({padded.begin, aligned.begin});
    os::cancel_map({aligned.end, padded.end});
    return aligned;
}

}  // namespace

Range AddressSpace::map(Bytes size, Bytes alignment, Bytes gap) {
    if (frontier_ == 0) frontier_ = first_frontier();
    const auto fit = std::ranges::find_if(holes(), [&](const Hole& hole) {
        return !hole.is_gap && hole.range.size() >= size + gap / 2;
    });
    Hole* hole = fit != holes().end() ? &*fit : nullptr;
    if (hole != nullptr) gap = std::min(gap, hole->range.size() - size);
    const Range wanted = Range::at(claim(hole, size + gap), size);
    bool in_the_way = false;
    const Range range = map_claimed({wanted}, in_the_way);
    if (gap != 0) add_hole({Range::at(wanted.end, gap), !range.empty()});
    return in_the_way ? map_anywhere(size, alignment) : range;
}

Range AddressSpace::map_at(Address begin, Bytes least, Bytes most) {
    Hole* hole = begin != frontier_ ? hole_from(begin + 1) : nullptr;
    if (begin != frontier_) {
        if (hole == holes_ + hole_count_ || hole->range.begin != begin) return {};
        most = std::min(most, hole->range.size());
    }
    if (most < least) return {};
    const bool is_gap = hole != nullptr && hole->is_gap;
    bool in_the_way = false;
    return map_claimed({Range::at(claim(hole, most), most), is_gap}, in_the_way);
}

Address AddressSpace::claim(Hole* hole_or_frontier, Bytes size) {
    Address& start = hole_or_frontier != nullptr ? hole_or_frontier->range.begin : frontier_;
    const Address claimed = start;
    start += size;
    if (hole_or_frontier != nullptr && hole_or_frontier->range.empty())
        remove_hole(hole_or_frontier);
    return claimed;
}

Range AddressSpace::map_claimed(Hole claimed, bool& in_the_way) {
    const Range wanted = claimed.range;
    const Address got = os::map(wanted.begin, wanted.size());
    if (got == wanted.begin) return wanted;
    in_the_way = got != 0;
    in_the_way ? os::cancel_map(Range::at(got, wanted.size())) : add_hole(claimed);
    return {};
}

AddressSpace::Hole* AddressSpace::hole_from(Address address) const {
    return std::partition_point(holes_, holes_ + hole_count_,
                                [address](const Hole& hole) { return hole.range.end < address; });
}

bool AddressSpace::borders_a_hole(Range range) const {
    const Hole* hole = hole_from(range.begin);
    return hole != holes_ + hole_count_ && hole->range.begin <= range.end;
}

bool AddressSpace::has_gap_at(Address address) const {
    return borders_a_hole({address, address}) && hole_from(address)->is_gap;
}

void AddressSpace::end_gap(Address address) {
    if (!has_gap_at(address)) return;
    const Range gap = hole_from(address)->range;
    remove_hole(hole_from(address));
    add_hole({gap});
}

// Of holes that join, the lowest decides whether they are a gap.
void AddressSpace::add_hole(Hole hole) {
    PINMALLOC_ASSERT(!hole.range.empty());
    while (borders_a_hole(hole.range)) {
        Hole* other = hole_from(hole.range.begin);
        if (other->range.begin < hole.range.begin) hole.is_gap = other->is_gap;
        hole.range = hole.range.hull(other->range);
        remove_hole(other);
    }
    if (hole.range.end == frontier_ && !hole.is_gap) {
        frontier_ = hole.range.begin;
        return;
    }
    if (holes_ == nullptr) holes_ = static_cast<Hole*>(map_sparse(most_holes * sizeof(Hole)));
    // What the kernel placed for us is left to the kernel, and so is what we cannot record.
    if (holes_ == nullptr || hole_count_ == most_holes || hole.range.end > frontier_) return;
    Hole* place = hole_from(hole.range.begin);
    std::copy_backward(place, holes_ + hole_count_, holes_ + hole_count_ + 1);
    *place = hole;
    ++hole_count_;
}

void AddressSpace::remove_hole(Hole* hole) {
    std::copy(hole + 1, holes_ + hole_count_, hole);
    --hole_count_;
}

}  // namespace pinmalloc::heap
