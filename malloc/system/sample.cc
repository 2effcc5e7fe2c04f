#include "malloc/system/sample.h"

#include <sys/uio.h>

#include "base/mutex.h"
#include "malloc/system/address_space.h"
#include "malloc/system/residency.h"

namespace pinmalloc::heap {

// A write may fault a huge page in, so a big block is sampled in one frame only: that before its
// middle, which neither a header nor a stack reaches.
Sample::Sample(Range block) : head_(block.begin) {
    const Address middle = align_down(block.begin + block.size() / 2, frame_size);
    if (block.size() >= 4 * frame_size) block = {middle - frame_size, middle};
    count_ = std::min<Bytes>(block.size() / page, most_pages);
    if (count_ == 0) return;
    first_ = block.begin;
    stride_ = block.size() / count_;
    if (stride_ >= 16 * page)
        stride_ -= page;  // So that no round stride of the program's hits all.
}

void Sample::prepare_resident(bool reads_as_zero) {
    constexpr std::uint8_t unlikely_byte = 0xD7;
    came_resident_ = true;
    if (reads_as_zero) return;
    filler_ = unlikely_byte;
    memset(pointer_to(head_), filler_, page);
    for (unsigned index = 0; index < count_; ++index)
        memset(pointer_to(page_at(index)), filler_, page);
}

void Sample::cut_at(Address end) {
    while (count_ != 0 && page_at(count_ - 1) + page > end) --count_;
}

bool Sample::has_changed(Address at) const {
    std::array<std::uint8_t, page> copy;
    const iovec to{copy.data(), page};
    const iovec from{pointer_to(at), page};
    return optional_call(SYS_process_vm_readv, optional_call(SYS_gettid), &to, 1, &from, 1, 0) ==
               page &&
           (copy[0] != filler_ || memcmp(copy.data(), copy.data() + 1, page - 1) != 0);
}

Sample::Reading Sample::read() const {
    PINMALLOC_ASSERT(held_locks.empty());
    // Reading an untouched page would map one.
    std::optional<Residency> residency;
    if (filler_ == 0) residency.emplace();
    const unsigned most = (3 * count_ + 3) / 4;
    unsigned touched = 0;
    unsigned written = 0;
    const auto is_used = [&](Address at) {
        if (residency && !residency->is_touched(at, at + 1)) return false;
        const bool shows = residency && residency->is_known() && !came_resident_;
        const bool changed = has_changed(at);
        touched += shows ? 1 : 0;
        written += changed ? 1 : 0;
        return shows || changed;
    };
    for (unsigned index = 0; index < count_ && written < most; ++index) is_used(page_at(index));
    if (std::max(written, touched) >= most)
        return written >= most ? Reading::written : Reading::touched;
    return std::max(written, touched) <= count_ / 4U && is_used(head_) ? Reading::sparse
                                                                       : Reading::unfinished;
}

}  // namespace pinmalloc::heap
