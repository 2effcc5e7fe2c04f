#pragma once

#include <atomic>

#include "base/mutex.h"
#include "malloc/system/os.h"

namespace pinmalloc::heap {

// A lock that its owning thread takes with no atomic instruction. A rare visitor pays for both: it
// has the kernel run the memory barrier that the owner leaves out. Each side sets its own flag and
// then reads the other's, so at least one of them sees the other and steps back.
class BiasedLock {
  public:
    // For the owner.
    void lock() {
        if (!try_lock()) [[unlikely]] {
            const Locked locked(visitors_);
            owner_inside_.store(true, std::memory_order_relaxed);
        }
    }
    bool try_lock() {
        owner_inside_.store(true, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (!visited_.load(std::memory_order_acquire)) [[likely]]
            return true;
        unlock();
        return false;
    }
    bool held() const { return owner_inside() || visitors_.held(); }
    void unlock() { owner_inside_.store(false, std::memory_order_release); }

    // For any other thread. Never waits, so it may be called under any lock.
    bool try_visit() {
        if (owner_inside() || !visitors_.try_lock()) return false;
        visited_ = true;
        if (!owned() || (os::fence_all_threads() && !owner_inside())) return true;
        end_visit();
        return false;
    }
    void end_visit() {
        visited_.store(false, std::memory_order_release);
        visitors_.unlock();
    }

    // A visit that waits, in steps so that many locks can share one barrier: announce, fence all
    // threads, and wait until the owner is not inside.
    void announce_visit() {
        visitors_.lock();
        visited_ = true;
    }
    bool owner_inside() const { return owner_inside_.load(std::memory_order_acquire); }

    bool owned() const { return owned_.load(std::memory_order_relaxed); }
    void set_owned(bool owned) {
        const Locked locked(visitors_);
        owned_ = owned;
    }

    void reset_in_child(bool owned) {
        visitors_.reset();
        owner_inside_ = visited_ = false;
        owned_ = owned;
    }

  private:
    std::atomic<bool> owner_inside_{false};
    std::atomic<bool> visited_{false};
    std::atomic<bool> owned_{false};
    Mutex visitors_{LockRank::thread_heap};
};

}  // namespace pinmalloc::heap
