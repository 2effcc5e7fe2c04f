// The turns that our libraries get in the fork that this thread is making.
//
// A signal handler may fork while its thread holds one of our locks. To wait for that lock would be
// to wait for ever. So libpinmalloc then takes none, and the interrupted code finishes its work in
// both processes. With one thread that is all it takes; with several, the child may only exec or
// exit, as under glibc.
#pragma once

#include <cstdint>

#include "base/mutex.h"
#include "dispatch/participants.h"

namespace pinmalloc {

class ForkTurns {
  public:
    void before_fork() {
        if (++depth_ > 1) return;
        newest_ = newest_participant();
        for_each_participant([](Participant& each) { each.before_fork(); }, newest_);
        own_locks_are_free_ = held_locks.empty();
    }

    // Whether libpinmalloc itself takes part.
    bool takes_own_locks() const { return depth_ == 1 && own_locks_are_free_; }

    void after_fork_in_parent() {
        if (depth_ == 1) {
            for_each_participant([](Participant& each) { each.after_fork_in_parent(); }, newest_);
        }
        --depth_;
    }

    // Those that have joined during the fork get this turn alone.
    void after_fork_in_child() {
        for_each_participant([&](Participant& each) {
            depth_ == 1 ? each.after_fork_in_child() : each.after_nested_fork_in_child();
        });
        --depth_;
    }

  private:
    Participant* newest_ = nullptr;
    std::uint8_t depth_ = 0;  // Above 1 if a signal handler has interrupted a fork.
    bool own_locks_are_free_ = false;
};

}  // namespace pinmalloc
