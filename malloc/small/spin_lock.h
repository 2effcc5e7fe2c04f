#pragma once

#include <atomic>

#include "base/clock.h"
#include "base/mutex.h"

namespace pinmalloc::heap {

// For a short hold, nearly always by the same thread. It costs one atomic instruction, where a
// mutex costs two, since a waiter polls and nobody has to wake it.
class SpinLock : Immovable {
  public:
    constexpr explicit SpinLock(LockRank rank) : rank_(rank) {}

    void lock() {
        PINMALLOC_ASSERT(held_locks.may_wait_for(rank_));
        held_locks.add(rank_);
        if (taken_.exchange(true, std::memory_order_acquire)) [[unlikely]]
            wait();
    }
    bool try_lock() {
        held_locks.add(rank_);
        if (try_take()) return true;
        held_locks.remove(rank_);
        return false;
    }
    void unlock() {
        PINMALLOC_ASSERT(taken());
        taken_.store(false, std::memory_order_release);
        held_locks.remove(rank_);
    }

    // By any thread.
    bool taken() const { return taken_.load(std::memory_order_relaxed); }

  private:
    bool try_take() { return !taken() && !taken_.exchange(true, std::memory_order_acquire); }
    [[gnu::noinline]] void wait() {
        poll_until([this] { return try_take(); });
    }

    std::atomic<bool> taken_{false};
    LockRank rank_;
};

}  // namespace pinmalloc::heap
