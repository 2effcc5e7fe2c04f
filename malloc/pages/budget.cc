#include "malloc/pages/budget.h"

#include <utility>

#include "base/clock.h"
#include "base/settings.h"
#include "malloc/system/topology.h"

namespace pinmalloc::heap {
namespace {

Pages user_limit() { return Pages::in(settings().retain_limit); }

}  // namespace

void Budget::note_change(const Levels& before, const Levels& after) {
    const Locked locked(mutex);
    const Pages was_allowed = allowed();
    for (Pages Levels::*level : {&Levels::used, &Levels::retained, &Levels::marked, &Levels::fresh})
        levels_.*level = levels_.*level + after.*level - before.*level;
    owed_ += after.retained - before.retained;
    if (after.used < before.used) owed_ += was_allowed - allowed();
    if (levels_.used > peak_used()) peak_used_ = levels_.used;
    if (const Pages fresh = after.fresh - before.fresh) {
        retention_.note_fresh(fresh, coarse_now());
        fresh_ = levels_.fresh;
    }
    update();
}

void Budget::note_released(Pages pages) {
    const Locked locked(mutex);
    retention_.note_released(pages, coarse_now());
}

void Budget::note_refused(Pages pages) {
    const Locked locked(mutex);
    refused_ += pages;
    update();
}

Pages Budget::grant(Pages wanted) {
    if (granted_ >= Pages(most_granted_)) return {};
    const Locked locked(mutex);
    update();
    wanted = std::min(wanted, Pages(most_granted_) - granted_);
    granted_ = granted_ + wanted;
    update();
    return wanted;
}

void Budget::take_back(Pages granted) {
    const Locked locked(mutex);
    PINMALLOC_ASSERT(granted <= Pages(granted_));
    granted_ = granted_ - granted;
    update();
}

Budget::Surplus Budget::surplus() {
    constexpr Pages pages_for_any_call = Pages::in(8_MiB);
    constexpr std::size_t spans_for_a_call = 32;  // Each costs a report and a system call.
    const Locked locked(mutex);
    const Pages kept = allowed();
    if (levels_.retained <= kept) return {};
    // Going a little below the budget turns a stream of small releases into a few large ones.
    const Pages pages =
        levels_.retained - kept + std::min(kept - refused_, Retention::allowance) / 4;
    // What threatens a limit cannot wait: the program may not call again for a long time.
    const bool urgent = levels_.retained - refused_ > std::min(free_ / 4, user_limit() - granted_);
    if (urgent) return {pages};
    return {std::min(pages, std::exchange(owed_, {}) + pages_for_any_call), spans_for_a_call};
}

void Budget::review(Time now, std::optional<Headroom> headroom) {
    const Locked locked(mutex);
    if (headroom) {
        spare_ = Retention::spare(headroom->free, headroom->used, levels_.used + levels_.retained);
        free_ = Pages::in(headroom->free);
        unread_limit_ = levels_.retained + granted_ + margin();
    }
    retention_.review(levels_.retained, now);
    next_review_ = now + std::chrono::seconds(1);
    update();
}

void Budget::override_policy(Pages least, bool automatic) {
    const Locked locked(mutex);
    least_ = least;
    automatic_ = automatic;
    update();
}

Pages Budget::ceiling() const { return std::min(std::max(spare_, least_), user_limit()); }

// What a cache holds is its processor's working set, so it may be more than a process can spare.
Pages Budget::for_caches() const {
    const Pages for_each = std::max(Retention::least_spare, free_ / 2048);
    const Pages for_all = std::min(for_each * processors_in_use(), free_ / 8);
    return std::min(std::max(for_all, spare_ / 2), user_limit() / 2);
}

Pages Budget::margin() const { return std::max(Retention::least_spare, spare_ / 4); }

Pages Budget::allowed() const {
    const Pages wanted = std::max(retention_.budget(levels_.used), least_);
    return std::min(wanted, ceiling() - std::min<Pages>(granted_, ceiling() / 2)) + refused_;
}

void Budget::update() {
    PINMALLOC_ASSERT(mutex.held());
    retention_.note_levels({levels_.used, levels_.retained});
    refused_ = std::min(refused_, levels_.retained);
    const Pages excess = levels_.retained - allowed();
    exceeded_.change_to(automatic_ && (excess || levels_.marked));
    most_granted_.change_to(for_caches());

    const Pages kept = levels_.retained + granted_;
    unread_limit_ = std::min(unread_limit_, kept + margin());
    needs_headroom_.change_to(kept > Retention::least_spare);
    if (kept > unread_limit_) return review_soon();  // That may lower the budget.
    owed_ = std::min(owed_, excess);
}

}  // namespace pinmalloc::heap
