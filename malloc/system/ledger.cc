#include "malloc/system/ledger.h"

#include <sys/mman.h>

#include <utility>

#include "malloc/system/os.h"

namespace pinmalloc::heap {
namespace {

// An offset in the file is made of the limit, the process's id, and a count of units.
constexpr Bytes unit = 1_MiB;
constexpr Bytes entry_size = Bytes{1} << 20;
constexpr Bytes column_size = entry_size << 22;
constexpr std::size_t columns = 2'097'143;  // A prime.

Range column_of(const Headroom& headroom) {
    return Range::at(headroom.limit % columns * column_size, column_size);
}

// Returns the bytes that are locked by another, for F_OFD_GETLK.
Range lock(const KernelFile& file, int command, short type, Range bytes) {
    flock request{type, SEEK_SET, static_cast<off_t>(bytes.begin), static_cast<off_t>(bytes.size()),
                  0};
    if (bytes.empty() || optional_call(SYS_fcntl, file.descriptor(), command, &request) != 0)
        return {};
    return request.l_type != F_UNLCK ? Range::at(request.l_start, request.l_len) : Range{};
}

struct Others {
    // The kernel names any one lock. Recursion into the shorter side keeps the stack low.
    void add(const KernelFile& file, Range bytes) {
        for (Range one;
             !(one = lock(file, F_OFD_GETLK, F_WRLCK, bytes).intersection(bytes)).empty();) {
            ++count;
            kept += one.size() * unit;
            const Range below{bytes.begin, one.begin};
            const Range above{one.end, bytes.end};
            add(file, below.size() < above.size() ? below : above);
            bytes = below.size() < above.size() ? above : below;
        }
    }

    std::size_t count = 0;
    Bytes kept = 0;
};

constinit MemoryLimits own_limits;
constinit Ledger own_ledger;

}  // namespace

Bytes Ledger::claim(std::span<const Headroom> limits, Bytes wanted, Bytes kept) {
    withdraw();
    const KernelFile file("/dev/zero");
    const Address own = kernel(SYS_getpid) * entry_size;
    const auto entry = [own](const Headroom& headroom, Bytes size) {
        return Range::at(column_of(headroom).begin + own,
                         std::clamp<Bytes>(size / unit, 1, entry_size - 1));
    };
    // The entry comes first, so that of two processes which ask at once, one sees the other.
    Bytes share = wanted;
    for (const Headroom& headroom : limits) {
        lock(file, F_OFD_SETLK, F_RDLCK, entry(headroom, share));
        Others others;
        others.add(file, column_of(headroom));
        const Bytes quarter = (headroom.free + kept) / 4;
        share = std::min(
            {share, quarter / (others.count + 1), quarter - std::min(quarter, others.kept)});
    }
    for (const Headroom& headroom : limits)
        lock(file, F_OFD_SETLK, F_UNLCK, {entry(headroom, share).end, entry(headroom, wanted).end});
    const long hold =
        kernel(SYS_mmap, 0, page_size(), PROT_NONE, MAP_PRIVATE, file.descriptor(), 0);
    if (!is_error(hold)) hold_ = hold;
    return share;
}

void Ledger::withdraw() {
    if (hold_ != 0) os::cancel_map(Range::at(std::exchange(hold_, 0), page_size()));
}

std::optional<Bytes> share_of_job(Bytes wanted, Bytes kept) {
    const auto limits = wanted != 0 ? own_limits.read() : std::span<const Headroom>{};
    if (limits.empty()) return own_ledger.withdraw(), std::nullopt;
    return own_ledger.claim(limits, wanted, kept);
}

void leave_job() {
    own_ledger.withdraw();
    own_limits.forget_mount();
}

}  // namespace pinmalloc::heap
