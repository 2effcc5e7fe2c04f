#include "malloc/system/huge_pages.h"

#include "base/lockable.h"
#include "base/settings.h"
#include "malloc/system/address_space.h"
#include "malloc/system/os.h"
#include "report/subscribers.h"

namespace pinmalloc::heap {
namespace {

// Programs often allocate a few big arrays before they touch any, so those get some credit.
constexpr Bytes big_request = 8_MiB;
constexpr unsigned credit_in_probes = 8;

constexpr Bytes longest_probe_interval = 256_MiB;

// io_uring charges a whole huge page to RLIMIT_MEMLOCK for one pinned byte.
bool would_exhaust_lockable_memory() { return anyone_subscribed() && lockable_bytes() < 1_GiB; }

}  // namespace

void HugePages::advise(Range mapping, Bytes request) {
    const Switch setting = settings().huge_pages;
    if (setting == Switch::on) {
        os::advise_huge_pages(mapping, true);
    } else if (setting == Switch::off || would_exhaust_lockable_memory()) {
        os::advise_huge_pages(mapping, false);
    } else {
        os::advise_huge_pages(choose(mapping, request), true);
    }
}

Range HugePages::choose(Range mapping, Bytes request) {
    read_probe();
    mapped_so_far_ += mapping.size();
    if (!dense_ || mapped_so_far_ >= next_probe_at_) {
        probe_ = mapping.intersection({0, align_up(mapping.begin + 1, huge_page_size)});
        mapping.begin = probe_.end;
        next_probe_at_ =
            mapped_so_far_ + std::clamp(mapped_so_far_, 16_MiB, longest_probe_interval);
    }
    const bool on_credit = request >= big_request && sparse_probes_in_a_row_ < credit_in_probes;
    return dense_ || on_credit ? mapping : Range{};
}

void HugePages::read_probe() {
    if (probe_.empty()) return;
    dense_ = os::resident_bytes(probe_) >= probe_.size() / 8 * 5;
    sparse_probes_in_a_row_ = dense_ ? 0 : sparse_probes_in_a_row_ + 1;
    probe_ = {};
}

}  // namespace pinmalloc::heap
