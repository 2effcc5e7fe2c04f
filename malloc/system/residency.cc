#include "malloc/system/residency.h"

#include <bit>

namespace pinmalloc::heap {

// An emulator may show us its own table, or an empty one. Then this very object is missing in it.
Residency::Residency() {
    const Address own = address_of(&known_);
    known_ = is_touched(own, own + 1) && !loaded_.empty();
    loaded_ = {};
}

bool Residency::is_touched(Address address, Address end) {
    constexpr std::uint64_t present_or_swapped = std::uint64_t{3} << 62;
    constexpr Bytes entry_size = sizeof entries_[0];
    if (!known_) return true;
    const int shift = std::countr_zero(page_size());
    if (!loaded_.contains(address)) {
        const Range pages = Range{address, end}.whole_pages();
        const std::size_t wanted = std::min(entries_.size(), pages.size() >> shift);
        const long got =
            file_.read(entries_.data(), wanted * entry_size, (address >> shift) * entry_size);
        loaded_ = got > 0 ? Range::at(pages.begin, (got / entry_size) << shift) : Range{};
        if (loaded_.empty()) return true;
    }
    return (entries_[(address - loaded_.begin) >> shift] & present_or_swapped) != 0;
}

}  // namespace pinmalloc::heap
