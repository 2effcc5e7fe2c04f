#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/units.h"

namespace pinmalloc {

// Remembers releases until somebody asks. Nothing here waits or allocates, so releases may be noted
// in a signal handler, or inside another allocator's lock.
//
// A release takes a vacant slot when it begins, and marks it finished when it ends. A drain hands
// out both kinds, but vacates only the finished ones: a registration that is made while its pages
// are still going is thus dropped by the next drain. A release that finds no slot is counted
// instead, and makes each drain give up until one has come after its end. Two releases of the same
// range may swap their slots, which leaves that range open for exactly as long.
class ReleaseQueue {
  public:
    static constexpr std::size_t capacity = 256;

    void begin(Range range);
    void end(Range range);

    // Calls `visit(Range)` for each release. Returns false if there were others too. Only one
    // thread may drain at a time.
    template <typename Visit>
    bool drain(Visit visit) {
        if (!news_.load() || !news_.exchange(false)) return true;
        bool unfinished = unlisted_ != 0;
        const bool complete = !overflowed_.exchange(false) && !unfinished;
        for (Slot& slot : slots_) {
            const std::uint64_t version = slot.version;
            if (state_of(version) != open && state_of(version) != finished) continue;
            visit(slot.range());
            if (state_of(version) == finished) ++slot.version;
            unfinished |= state_of(version) == open;
        }
        if (unfinished) news_ = true;
        return complete;
    }

  private:
    enum State { vacant, filling, open, finished, state_count };
    static State state_of(std::uint64_t version) { return State(version % state_count); }

    struct Slot {
        Range range() const { return {begin, end}; }

        // Goes up with each change of state, so that a slot's next use is told from this one.
        std::atomic<std::uint64_t> version{0};
        std::atomic<Address> begin{0};
        std::atomic<Address> end{0};
    };

    std::atomic<bool> news_{false};  // Spares most drains a look at the slots.
    std::atomic<bool> overflowed_{false};
    std::atomic<std::size_t> unlisted_{0};
    std::array<Slot, capacity> slots_{};
};

}  // namespace pinmalloc
