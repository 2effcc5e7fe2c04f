#pragma once

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>

#include "base/assert.h"
#include "base/attributes.h"
#include "base/guards.h"
#include "base/relaxed.h"

namespace pinmalloc {

// A thread may wait for a lock only while it holds none that comes later here.
// docs/internals/locks.md says what each one guards.
enum class LockRank : std::uint8_t {
    statistics,
    patches,
    thread_caches,
    thread_cache,
    slab_heap,
    nodes,
    page_heap,
    address_space,
    cache,
    leaf,
};

// The locks of this library that one thread holds or waits for. Its signal handlers may ask.
class HeldLocks {
  public:
    bool empty() const { return count_ == 0; }
    bool may_wait_for(LockRank rank) const {
        return std::all_of(by_rank_.begin() + index(rank) + 1, by_rank_.end(),
                           [](unsigned held) { return held == 0; });
    }

    // A signal handler that finds the count at zero must find no rank either.
    void add(LockRank rank) {
        change(count_, 1);
        if constexpr (assertions_enabled) change(by_rank_[index(rank)], 1);
    }
    void remove(LockRank rank) {
        if constexpr (assertions_enabled) change(by_rank_[index(rank)], -1);
        change(count_, -1);
    }

  private:
    using Count = Relaxed<std::uint16_t>;

    static constexpr std::size_t index(LockRank rank) { return static_cast<std::size_t>(rank); }

    static void change(Count& count, int step) {
        std::atomic_signal_fence(std::memory_order_seq_cst);
        count = count + step;
        std::atomic_signal_fence(std::memory_order_seq_cst);
    }

    Count count_;
    std::array<Count, assertions_enabled ? std::size_t(LockRank::leaf) + 1 : 0> by_rank_{};
};
inline PINMALLOC_THREAD_LOCAL HeldLocks held_locks;

// std::mutex would need libstdc++. This one also spins briefly before it sleeps.
class Mutex : Immovable {
  public:
    constexpr explicit Mutex(LockRank rank = LockRank::leaf) : rank_(rank) {}

    void lock() {
        PINMALLOC_ASSERT(!held() && held_locks.may_wait_for(rank_));
        held_locks.add(rank_);
        pthread_mutex_lock(&mutex_);
        holder_.store(&held_locks, std::memory_order_relaxed);
    }
    bool try_lock() {
        held_locks.add(rank_);
        const bool taken = pthread_mutex_trylock(&mutex_) == 0;
        taken ? holder_.store(&held_locks, std::memory_order_relaxed) : held_locks.remove(rank_);
        return taken;
    }
    void unlock() {
        PINMALLOC_ASSERT(held());
        const LockRank rank = rank_;  // The next holder may unmap this.
        holder_.store(nullptr, std::memory_order_relaxed);
        pthread_mutex_unlock(&mutex_);
        held_locks.remove(rank);
    }

    // By this thread.
    bool held() const { return holder_.load(std::memory_order_relaxed) == &held_locks; }

    // For a forked child, where the thread that held it may not exist.
    void reset() {
        if (held()) held_locks.remove(rank_);
        holder_ = nullptr;
        mutex_ = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    }

  private:
    pthread_mutex_t mutex_ = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    std::atomic<const HeldLocks*> holder_{nullptr};
    LockRank rank_;
};

using Locked = std::lock_guard<Mutex>;

// Lets go of a mutex that the caller holds, for as long as this lives.
class Unlocked : Immovable {
  public:
    explicit Unlocked(Mutex& mutex) : mutex_(mutex) { mutex_.unlock(); }
    ~Unlocked() { mutex_.lock(); }

  private:
    Mutex& mutex_;
};

}  // namespace pinmalloc
