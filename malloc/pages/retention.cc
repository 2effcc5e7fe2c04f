#include "malloc/pages/retention.h"

#include <utility>

namespace pinmalloc::heap {
namespace {

using namespace std::chrono_literals;

// Memory that comes back later than this was not missed.
constexpr Retention::Time memory_span = 60s;
// A loan ends within a second, or at this rate, so that no single call has to release it all.
constexpr Pages least_taken_back_per_second = Pages::in(1_GiB);
// With less, a heap that shrinks and grows a little would release at each turn.
constexpr Pages always_kept = Pages::in(1_MiB);
// Retained pages seldom lie as the next request would have them. This much may stand beside fresh
// ones, and an eighth of what is in use.
constexpr Pages slack = Pages::in(16_MiB);

}  // namespace

// glibc leaves up to twice the longest such block at the top of its heap, and trims all if there is
// more.
void Retention::note_block_freed(Pages block) {
    if (block < always_mapped_by_glibc)
        like_glibc_ = std::max(like_glibc_, std::min(block * 2, allowance + frame_pages));
}

void Retention::note_level(Pages retained) {
    lowest_ = std::min(lowest_, retained);
    highest_ = std::max(highest_, retained);
    refused_ = std::min(refused_, retained * 2);
}

void Retention::note_fresh(Pages pages, Time now) {
    if (now - last_release_ > memory_span) released_ = {};
    const Pages missed = std::min(released_, pages);
    if (!missed) return;
    released_ -= missed;
    loan_ += missed;
    last_free_ = now;
    unneeded_ = lowest_ = {};
    highest_ = std::max(highest_, loan_);
}

void Retention::note_released(Pages pages, Time now) {
    released_ += pages;
    last_release_ = now;
}

void Retention::note_refusal(Pages retained) {
    refused_ = {};
    const Pages left = retained - allowed();
    refused_ = left ? left + std::max(left / 8, always_kept) : Pages{};
}

bool Retention::pass_time(Pages retained, Time now, bool is_listened_to) {
    // Registering again costs more than faulting again.
    const Time patience = is_listened_to ? 3 * period : period;
    if (now - period_start_ >= patience) {
        loan_ = std::min(loan_, highest_);
        unneeded_ = loan_ - (highest_ - lowest_);
        refused_ = {};
        period_start_ = now;
        lowest_ = highest_ = retained;
    }
    if (now - last_free_ >= patience && retained > unquestioned()) unneeded_ = loan_;
    const Time elapsed = std::min<Time>(now - std::exchange(last_call_, now), 1s);
    const Pages due = std::max(least_taken_back_per_second, loan_) * elapsed.count() / 1000;
    loan_ -= std::min(due, unneeded_);
    unneeded_ -= due;
    return static_cast<bool>(unneeded_);
}

Pages Retention::like_glibc() const { return always_kept + like_glibc_; }

Pages Retention::wanted(unsigned nodes) const {
    if (highest_ <= like_glibc()) return {};
    return (highest_ <= frame_pages * 2 ? highest_ + frame_pages : allowance / nodes) + loan_;
}

Pages Retention::allowed() const {
    const Pages by_policy = std::max(highest_ <= like_glibc() ? highest_ : always_kept,
                                     std::min(unquestioned() + loan_, limits_.share));
    return std::min(std::max(by_policy, limits_.least), limits_.most) + refused_;
}

// Going a little lower turns a stream of small releases into a few large ones.
Pages Retention::surplus(Pages retained) const {
    const Pages kept = allowed();
    return retained > kept
               ? std::min(retained - kept + std::min(kept - refused_, allowance) / 4, retained)
               : Pages{};
}

Pages Retention::displaced(Pages fresh, Pages retained, Pages used) const {
    const Pages excess = retained - std::max(slack + used / 8, limits_.least) - refused_;
    return excess ? std::max(std::min(fresh, excess), frame_pages) : Pages{};
}

}  // namespace pinmalloc::heap
