#pragma once

#include <atomic>

#include "base/settings.h"
#include "malloc/pages/retention.h"

namespace pinmalloc::heap {

// How much may be retained: what the program has earned, within the bounds that its user has set.
struct Budget {
    Pages at(Pages used) const {
        return std::min(std::max(retention.budget(used), least),
                        Pages::in(settings().retain_limit));
    }

    // Call this after every change. `must_release` says that some free pages cannot be reused.
    void update(Retention::Levels levels, bool must_release) {
        retention.note_levels(levels);
        const bool surplus = automatic && (levels.retained > at(levels.used) || must_release);
        if (surplus != exceeded) exceeded = surplus;
        if (retention.next_review() != next_review.load()) next_review = retention.next_review();
    }

    Retention retention;
    Pages least;
    bool automatic = true;
    // These are read without the heap's lock, so they keep off its cache line.
    alignas(64) std::atomic<bool> exceeded{false};
    std::atomic<Retention::Time> next_review{Retention::Time::max()};
};

}  // namespace pinmalloc::heap
