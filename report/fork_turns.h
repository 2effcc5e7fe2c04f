// Which of our libraries take part in the fork that this thread is making.
//
// A signal handler may fork while its thread holds one of our locks. To wait for that lock would be
// to wait for ever. So its library sits the fork out, and the interrupted code finishes its work
// in both processes. With one thread that is all it takes; with several, the child may only exec or
// exit, as under glibc.
#pragma once

#include <cstdint>
#include <utility>

#include "base/mutex.h"
#include "report/participants.h"

namespace pinmalloc {

class ForkTurns {
  public:
    void before_fork() {
        if (++depth_ > 1) return;
        newest_ = newest_participant();
        sitting_out_ = 0;
        for_each_turn([&](Participant& each, Bit bit) {
            if (each.holds_lock()) sitting_out_ |= bit;
            if ((sitting_out_ & bit) == 0) each.before_fork();
        });
        own_locks_are_free_ = held_locks.empty();
    }

    // Whether libpinmalloc itself takes part.
    bool takes_own_locks() const { return depth_ == 1 && own_locks_are_free_; }

    void after_fork_in_parent() {
        for_each_turn([&](Participant& each, Bit bit) {
            if (takes_part(bit)) each.after_fork_in_parent();
        });
        --depth_;
    }

    void after_fork_in_child() {
        // Those that have joined during the fork get this turn alone.
        for (Participant* each = newest_participant(); each != newest_; each = each->next)
            each->after_fork_in_child();
        for_each_turn([&](Participant& each, Bit bit) {
            takes_part(bit) ? each.after_fork_in_child() : each.after_fork_inside_lock();
        });
        --depth_;
    }

  private:
    using Bit = std::uint32_t;

    bool takes_part(Bit bit) const { return depth_ == 1 && (sitting_out_ & bit) == 0; }

    void for_each_turn(auto visit) const {
        Bit bit = 1;
        for_each_participant([&](Participant& each) { visit(each, std::exchange(bit, bit << 1)); },
                             newest_);
    }

    Participant* newest_ = nullptr;
    Bit sitting_out_ = 0;
    std::uint8_t depth_ = 0;  // Above 1 if a signal handler has interrupted a fork.
    bool own_locks_are_free_ = false;
};

}  // namespace pinmalloc
