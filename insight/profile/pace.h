#pragma once

#include <atomic>

#include "base/clock.h"
#include "base/units.h"

namespace pinmalloc::profile {

// Chooses the mean number of bytes between two samples. With the help of Lottery, 500 samples of
// the peak give a function's share of it to a few percent. But each costs microseconds, so a
// program that allocates much and keeps little is sampled more thinly. Samples run up a debt, which
// time and a rising peak pay off, and the interval grows with the debt.
class Pace {
  public:
    // Needs no lock, unlike note_sample().
    Bytes interval() const { return std::max(interval_.load(std::memory_order_relaxed), shortest); }

    void note_sample(Time time, Bytes peak) {
        const Bytes finest = std::max(shortest, peak / samples_of_the_peak);
        const double earned =
            static_cast<double>((time - last_time_).count()) / time_per_sample.count() +
            static_cast<double>(peak - last_peak_) / static_cast<double>(finest);
        last_time_ = time;
        last_peak_ = peak;
        const Bytes coarsest = std::max(1_MiB, peak / fewest_samples_of_the_peak);
        const double debt_per_byte = debt_per_step / static_cast<double>(finest);
        debt_ = std::clamp(debt_ + 1 - earned, -savings,
                           static_cast<double>(coarsest - finest) * debt_per_byte);
        interval_.store(finest + static_cast<Bytes>(std::max(debt_, 0.0) / debt_per_byte),
                        std::memory_order_relaxed);
    }

  private:
    static constexpr Bytes shortest = 64_KiB;
    static constexpr std::size_t samples_of_the_peak = 512;
    static constexpr std::size_t fewest_samples_of_the_peak = 64;
    static constexpr Time time_per_sample = std::chrono::milliseconds(2);
    static constexpr double savings = 128;
    static constexpr double debt_per_step = 16;

    std::atomic<Bytes> interval_{0};
    double debt_ = 0;
    Time last_time_{};
    Bytes last_peak_ = 0;
};

}  // namespace pinmalloc::profile
