// Who is inside the gate. Each thread has a cache line to itself, so that passing costs one atomic
// exchange and no contention, and a quiesce can say whom it waits for.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstddef>

namespace pinmalloc::hooks {

struct alignas(64) Seat {
    std::atomic<const char*> what{nullptr};  // Null while it is free.
    std::atomic<pid_t> thread{0};
};

class Seats {
  public:
    static constexpr std::size_t count = 128;

    // Never fails: threads that find no seat stand, and are counted but not named.
    Seat* take(Seat* favourite, pid_t thread, const char* what) {
        if (favourite != nullptr && favourite != &standing_room_ && sit(*favourite, thread, what)) {
            return favourite;
        }
        for (std::size_t step = 0; step < count; ++step) {
            Seat& seat = seats_[(thread + step) % count];
            if (sit(seat, thread, what)) return &seat;
        }
        ++standing_;
        return &standing_room_;
    }

    void give_up(Seat* seat) {
        if (seat == &standing_room_) {
            --standing_;
        } else {
            seat->what.store(nullptr, std::memory_order_release);
        }
    }

    // Calls `visit(what, thread)` for those who sit, and returns how many sit or stand.
    template <typename Visit>
    std::size_t census(Visit visit) const {
        std::size_t total = standing_;
        for (const Seat& seat : seats_) {
            const char* what = seat.what;
            if (what == nullptr) continue;
            visit(what, seat.thread.load());
            ++total;
        }
        return total;
    }

    bool empty() const {
        return census([](const char*, pid_t) {}) == 0;
    }

    void clear_all_but(Seat* kept, pid_t its_thread) {
        for (Seat& seat : seats_) {
            // Looking first spares a forked child the copy of pages that it need not write.
            if (&seat != kept && seat.what != nullptr) give_up(&seat);
        }
        standing_ = kept == &standing_room_ ? 1 : 0;
        if (kept != nullptr) kept->thread = its_thread;
    }

  private:
    static bool sit(Seat& seat, pid_t thread, const char* what) {
        const char* nobody = nullptr;
        if (!seat.what.compare_exchange_strong(nobody, what)) return false;
        seat.thread.store(thread, std::memory_order_relaxed);
        return true;
    }

    std::array<Seat, count> seats_;
    Seat standing_room_;
    std::atomic<std::size_t> standing_{0};
};

inline constinit Seats seats;

}  // namespace pinmalloc::hooks
