#include "malloc/system/sample.h"

#include <sys/uio.h>

#include "base/mutex.h"
#include "malloc/system/address_space.h"
#include "malloc/system/residency.h"

namespace pinmalloc::heap {

// All lie in one frame, since a write may fault a huge page in. In a big block that is the one
// before the middle, which neither a header nor a stack reaches.
Sample::Sample(Range block) {
    const Address middle = align_down(block.begin + block.size() / 2, frame_size);
    if (block.size() >= 4 * frame_size) block = {middle - frame_size, middle};
    block = block.intersection(Range::at(align_up(block.begin, page), frame_size));
    count_ = std::min<Bytes>(block.size() / page, most_pages);
    if (count_ == 0) return;
    // An odd number of pages apart, so that no round stride of the program's hits them all.
    stride_ = ((block.size() / page / count_ - 1) | 1) * page;
    first_ = block.begin;
}

void Sample::prepare_resident(bool reads_as_zero) {
    constexpr std::uint8_t unlikely_byte = 0xD7;
    came_resident_ = true;
    if (reads_as_zero) return;
    filler_ = unlikely_byte;
    for (Address at = first_; at < range().end; at += stride_)
        memset(pointer_to(at), filler_, page);
}

void Sample::cut_at(Address end) {
    while (count_ != 0 && range().end - stride_ >= end) --count_;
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
    const unsigned most = count_ / 2 + 1;
    unsigned touched = 0;
    unsigned written = 0;
    for (Address at = first_; at < range().end && written < most; at += stride_) {
        if (residency && !residency->is_touched(at, at + 1)) continue;
        touched += residency && residency->is_known() && !came_resident_ ? 1 : 0;
        written += has_changed(at) ? 1 : 0;
    }
    return written >= most   ? Reading::written
           : touched >= most ? Reading::touched
                             : Reading::unused;
}

}  // namespace pinmalloc::heap
