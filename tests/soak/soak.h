// What the parts of the soak share. docs/internals/testing.md describes the whole.
#pragma once

#include <atomic>
#include <cstdint>
#include <random>

#include "base/units.h"

namespace soak {

using pinmalloc::Bytes;
using pinmalloc::operator""_KiB;
using pinmalloc::operator""_MiB;

using Count = std::atomic<std::size_t>;

// Ends the process. Allocates nothing, as the heap may be what is broken.
[[noreturn, gnu::format(printf, 1, 2)]] void give_up(const char* format, ...);

#define MUST(condition) \
    ((condition) ? (void)0 : soak::give_up("%s:%d: not true: %s", __FILE__, __LINE__, #condition))

class Dice {
  public:
    explicit Dice(std::uint64_t seed) : engine_(seed) {}

    std::size_t below(std::size_t limit) { return engine_() % limit; }
    bool one_in(std::size_t chances) { return below(chances) == 0; }

    // From 1 to 2^bits, with each order of magnitude as likely as any other.
    Bytes size(unsigned bits) {
        const Bytes least = Bytes{1} << below(bits);
        return least + below(least + 1);
    }

  private:
    std::mt19937_64 engine_;
};

}  // namespace soak
