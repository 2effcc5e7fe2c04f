#include "malloc/pages/retention.h"

#include <utility>

namespace pinmalloc::heap {
namespace {

using namespace std::chrono_literals;

// Memory that comes back later than this was not missed.
constexpr Retention::Time memory_span = 120s;

constexpr unsigned round_trips_of_a_habit = 2;

}  // namespace

Pages Retention::spare(Bytes free, Bytes used, Pages own) {
    const double share =
        static_cast<double>(own.bytes()) / static_cast<double>(std::max<Bytes>(used, 1));
    const double bytes = static_cast<double>(free) / 4 * std::clamp(share, 1.0 / 256, 0.5);
    return std::max(least_spare, Pages::in(static_cast<Bytes>(bytes)));
}

void Retention::note_levels(Levels levels) {
    peak_used_ = std::max(peak_used_, levels.used);
    lowest_retained_ = std::min(lowest_retained_, levels.retained);
    highest_retained_ = std::max(highest_retained_, levels.retained);
}

void Retention::note_fresh(Pages pages, Time now) {
    if (now - last_release_ > memory_span) {
        released_ = {};
        round_trips_ = 0;
        cut_period_start_ = {};
    }
    const Pages missed = std::min(released_, pages);
    if (!missed) return;
    released_ -= missed;
    if (std::exchange(released_last_, false)) ++round_trips_;
    const bool is_habit = round_trips_ >= round_trips_of_a_habit;
    if (is_habit && cut_period_start_ != Time{}) {
        longest_cycle_ = std::min(now - std::exchange(cut_period_start_, {}), memory_span);
    }
    // Twice as much, since retained pages seldom lie as the next request would have them.
    (is_habit ? earned_ : on_trial_) += missed * 2;
    period_start_ = now;
}

void Retention::note_released(Pages pages, Time now) {
    released_ += pages;
    released_last_ = true;
    last_release_ = now;
}

void Retention::review(Pages retained, Time now) {
    if (now < next_review()) return;
    const Pages needed = highest_retained_ - lowest_retained_;
    const Pages cut = earned_ - needed;
    if (cut > earned_ / 2 && cut_period_start_ == Time{}) cut_period_start_ = period_start_;
    earned_ -= cut;
    on_trial_ = std::min(on_trial_, needed);
    period_start_ = now;
    lowest_retained_ = highest_retained_ = retained;
}

Pages Retention::budget(Pages used) const {
    // Near the peak, retained pages that fit no request would only raise that peak.
    const Pages footprint_limit = peak_used_ + peak_used_ / 4 + allowance / 4;
    return std::min(allowance + earned_ + std::min(on_trial_, used), footprint_limit - used);
}

}  // namespace pinmalloc::heap
