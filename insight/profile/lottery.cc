#include "insight/profile/lottery.h"

#include <bit>

#include "base/attributes.h"
#include "malloc/small/size_classes.h"

namespace pinmalloc::profile {
namespace {

constexpr Bytes first_interval = 32_KiB;
static_assert(first_interval + first_interval / 2 <= heap::largest_small_block);

// The second round keeps its distances as fractions of the interval, which changes. In bytes, a
// mark that was set while the gaps were short would come soon, and yet stand for a long gap.
constexpr Bytes steps_per_interval = Bytes{1} << 30;

// SplitMix64's.
constexpr std::uint64_t scramble(std::uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

Bytes random_below(Bytes limit) {
    static PINMALLOC_THREAD_LOCAL std::uint64_t state = 0;
    // A later thread may get the same address, but must not get the same numbers.
    static constinit std::atomic<std::uint64_t> threads{0};
    if (state == 0) state = scramble(++threads);
    return scramble(state += 0x9e3779b97f4a7c15) % limit;
}

// Moves `bytes` along a stream. Returns the gaps that follow the marks on the way.
Bytes advance(Bytes& distance, Bytes bytes, Bytes interval) {
    const auto gap = [interval] { return interval / 2 + random_below(interval); };
    // A new stream begins as if it had always run, or a short one would be overrated.
    while (distance == 0) {
        distance = 1 + random_below(interval + interval / 2);
        if (distance > gap()) distance = 0;
    }
    Bytes gaps = 0;
    while (distance + gaps <= bytes) gaps += gap();
    distance += gaps - bytes;
    return gaps;
}

}  // namespace

Bytes Lottery::first_round(Bytes size, Bytes& ration) {
    return advance(ration, size, first_interval);
}

Bytes Lottery::second_round(Bytes weight, const void* caller, Bytes size, Bytes interval) {
    // The size tells apart some of the users of a wrapper, such as xmalloc.
    const std::uint64_t stream = scramble(address_of(caller) * 64 + std::bit_width(size));
    std::atomic<Bytes>& shared = distances_[stream % distances_.size()];
    const double steps_per_byte = steps_per_interval / static_cast<double>(interval);
    const auto steps = static_cast<Bytes>(static_cast<double>(weight) * steps_per_byte);
    for (Bytes before = shared.load(std::memory_order_relaxed);;) {
        Bytes distance = before;
        const Bytes gaps = advance(distance, steps, steps_per_interval);
        if (shared.compare_exchange_weak(before, distance, std::memory_order_relaxed))
            return static_cast<Bytes>(static_cast<double>(gaps) / steps_per_byte);
    }
}

}  // namespace pinmalloc::profile
