#include "malloc/layers/shadow.h"

#include "malloc/system/os.h"

namespace pinmalloc::heap::check {
namespace {

constexpr unsigned status_mask = 3;

}  // namespace

bool Shadow::cover(Address block) {
    if (cell_of(block) != nullptr) return true;
    constexpr Bytes leaf_size = leaf_reach / cell_reach;
    const Range leaf = Range::at(map_pages(0, leaf_size), leaf_size);
    if (leaf.begin == 0) return false;
    os::advise_huge_pages(leaf, false);
    Cell* none = nullptr;
    if (!leaves_[block / leaf_reach].compare_exchange_strong(none, pointer_to<Cell>(leaf.begin))) {
        os::cancel_map(leaf);
    }
    return true;
}

Status Shadow::status(Address block) const {
    const Cell* cell = cell_of(block);
    return cell != nullptr ? Status(*cell >> shift_of(block) & status_mask) : Status::unseen;
}

Status Shadow::exchange(Address block, Status status) {
    Cell& cell = *cell_of(block);
    const unsigned shift = shift_of(block);
    const unsigned bits = static_cast<unsigned>(status) << shift;
    std::uint8_t old = cell;
    while (!cell.compare_exchange_weak(old, (old & ~(status_mask << shift)) | bits)) {
    }
    return Status(old >> shift & status_mask);
}

Shadow::Cell* Shadow::cell_of(Address block) const {
    Cell* leaf = leaves_[block / leaf_reach];
    return leaf != nullptr ? leaf + block % leaf_reach / cell_reach : nullptr;
}

}  // namespace pinmalloc::heap::check
