// What is counted only for the statistics, since counting it costs time.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/clock.h"
#include "base/guards.h"
#include "base/settings.h"

namespace pinmalloc {

struct Tally {
    using Counter = std::atomic<std::uint64_t>;

    Counter handlers_registered{0};  // These two cost nothing, and are always kept.
    Counter coverage{0};             // As the last of them found it.
    Counter handler_nanoseconds{0};
    // Each thread counts its own hits, so the cache supplies a function that adds them up.
    struct Sum {
        std::atomic<std::uint64_t (*)()> add_up{nullptr};

        // NOLINTNEXTLINE(google-explicit-constructor): it is read like the counters.
        operator std::uint64_t() const { return add_up != nullptr ? add_up.load()() : 0; }
    } cache_hits;
    Counter cache_misses{0};
    Counter cache_evictions{0};
    Counter cache_invalidations{0};
    Counter register_nanoseconds{0};
    // Registrations that were made but not kept, by reason.
    Counter uncached_unwatched{0};
    Counter uncached_private{0};
    Counter uncached_over_budget{0};
    Counter uncached_during_release{0};

    struct Gauge {
        Counter now{0};
        Counter peak{0};

        void add(std::int64_t change) {
            const std::uint64_t sum = now += change;
            for (std::uint64_t seen = peak; sum > seen && !peak.compare_exchange_weak(seen, sum);) {
            }
        }
    };
    Gauge pinned_bytes;
    Gauge pool_bytes;
    Counter verbs_registrations{0};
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
    const bool running_ = settings().counts_wanted();
    const Time start_ = running_ ? now() : Time{};
};

}  // namespace pinmalloc
