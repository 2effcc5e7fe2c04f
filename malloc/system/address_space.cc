#include "malloc/system/address_space.h"

#include <bit>
#include <cerrno>

#include "base/assert.h"
#include "base/pool.h"

namespace pinmalloc::heap {
namespace {

// From a quarter to half of the way up to the stack is far from that, the libraries and the break.
// The kernel's choices for the stack and the libraries give the 28 random bits, so `setarch -R`
// makes a run repeatable, as it does under glibc.
Address first_frontier() {
    constexpr Bytes widest_page = 64_KiB;
    const Address stack = address_of(__builtin_frame_address(0));
    const Address mixed = (stack ^ address_of(&errno) << 20) * 0x9E3779B97F4A7C15;
    const Address quarter = std::bit_floor(stack) / 2;
    // It is in the lower half of a frame, which leaves a small program room on small pages.
    return align_down(quarter + (mixed ^ mixed >> 32) % quarter, widest_page) & ~(frame_size / 2);
}

}  // namespace

Range AddressSpace::claim(Bytes size, Bytes boundary, Bytes gap, Bytes room) {
    if (frontier_ == 0) frontier_ = first_frontier();
    const auto size_at = [&](Address begin) { return align_up(begin + size, boundary) - begin; };
    const auto fit = std::ranges::find_if(holes(), [&](const Hole& hole) {
        return !hole.is_gap && hole.range.size() >= size_at(hole.range.begin) + gap / 2;
    });
    Hole* hole = fit != holes().end() ? &*fit : nullptr;
    const auto is_room = [&](const Hole& each) {
        return !each.is_gap && each.range.size() >= room / 2;
    };
    const Range skipped = hole == nullptr && room != 0 && std::ranges::none_of(holes(), is_room)
                              ? cut(nullptr, room)
                              : Range{};
    size = size_at(hole != nullptr ? hole->range.begin : frontier_);
    if (hole != nullptr) gap = std::min(gap, hole->range.size() - size);
    const Range claimed = Range::at(cut(hole, size + gap).begin, size);
    if (gap != 0) add_hole({Range::at(claimed.end, gap), true});
    if (!skipped.empty()) add_hole({skipped});
    return claimed;
}

Range AddressSpace::claim_at(Address begin, Bytes least, Bytes most) {
    if (begin == frontier_) return cut(nullptr, most);
    Hole* hole = hole_from(begin + 1);
    if (hole == holes_ + hole_count_ || hole->range.begin != begin || hole->range.size() < least)
        return {};
    return cut(hole, std::min(most, hole->range.size()));
}

Range AddressSpace::cut(Hole* hole_or_frontier, Bytes size) {
    Address& start = hole_or_frontier != nullptr ? hole_or_frontier->range.begin : frontier_;
    const Range claimed = Range::at(start, size);
    start += size;
    if (hole_or_frontier != nullptr && hole_or_frontier->range.empty())
        remove_hole(hole_or_frontier);
    return claimed;
}

AddressSpace::Hole* AddressSpace::hole_from(Address address) const {
    return std::partition_point(holes_, holes_ + hole_count_,
                                [address](const Hole& hole) { return hole.range.end < address; });
}

bool AddressSpace::borders_a_hole(Range range) const {
    const Hole* hole = hole_from(range.begin);
    return hole != holes_ + hole_count_ && hole->range.begin <= range.end;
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
