// What is counted only for the statistics at exit, since counting it costs time.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/clock.h"
#include "base/guards.h"
#include "base/settings.h"

namespace pinmalloc {

struct Tally {
    using Counter = std::atomic<std::uint64_t>;

    Counter handler_nanoseconds{0};
    Counter cache_hits{0};
    Counter cache_misses{0};
    Counter cache_evictions{0};
    Counter cache_invalidations{0};
};

// libpinmalloc's. Our other libraries reach it through the private table.
inline constinit Tally process_tally;

// Adds its own lifetime to a counter, if statistics are wanted.
class Stopwatch : Immovable {
  public:
    explicit Stopwatch(Tally::Counter& nanoseconds) : total_(nanoseconds) {}
    ~Stopwatch() {
        if (running_) total_.fetch_add((now() - start_).count(), std::memory_order_relaxed);
    }

  private:
    Tally::Counter& total_;
    const bool running_ = settings().stats_wanted();
    const Time start_ = running_ ? now() : Time{};
};

}  // namespace pinmalloc
