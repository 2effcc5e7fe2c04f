#include "report/gate.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "base/attributes.h"
#include "report/seats.h"
#include "report/watchers.h"

extern "C" {
[[gnu::weak]] int dmtcp_disable_ckpt();
[[gnu::weak]] int dmtcp_enable_ckpt();
}

namespace pinmalloc::hooks {
namespace {

struct ThreadState {
    // Atomic for the sake of this thread's own signal handlers.
    std::atomic<unsigned> depth{0};
    std::atomic<Seat*> seat{nullptr};  // Between sections, the one to try first.
    std::atomic<pid_t> id{0};
    std::atomic<bool> closed_the_gate{false};
};
PINMALLOC_THREAD_LOCAL ThreadState this_thread;

constinit std::atomic<int> closed{0};  // A futex.
constinit std::atomic<unsigned> held_back{0};

bool under_dmtcp() { return dmtcp_disable_ckpt != nullptr && dmtcp_enable_ckpt != nullptr; }

[[gnu::constructor(101)]] void look_for_dmtcp() { set_watching(Watcher::dmtcp, under_dmtcp()); }

void call_dmtcp(int (*function)()) {
    if (!under_dmtcp()) return;
    const KeepErrno keep_errno;
    const NoCancellation no_cancellation;
    function();
}

void futex(int operation, int value) {
    const KeepErrno keep_errno;
    syscall(SYS_futex, &closed, operation, value, nullptr, nullptr, 0);
}

// Sitting down before looking pairs with a quiesce, which closes before it counts the seats.
Seat* try_to_pass(const char* what) {
    if (this_thread.id == 0) this_thread.id = gettid();
    Seat* seat = seats.take(this_thread.seat, this_thread.id, what);
    if (closed == 0 || this_thread.closed_the_gate) return seat;
    seats.give_up(seat);
    return nullptr;
}

[[gnu::cold]] Seat* wait_to_pass(const char* what) {
    ++held_back;
    Seat* seat = nullptr;
    while (seat == nullptr) {
        futex(FUTEX_WAIT_PRIVATE, 1);
        if (closed == 0) seat = try_to_pass(what);
    }
    --held_back;
    return seat;
}

// A signal handler that interrupts this leaves the depth as it found it.
void set_depth(unsigned depth) {
    this_thread.depth.store(depth, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
}

void enter(const char* what) {
    if (const unsigned depth = this_thread.depth; depth > 0) return set_depth(depth + 1);
    Seat* seat = try_to_pass(what);
    if (seat == nullptr) seat = wait_to_pass(what);
    set_depth(1);
    this_thread.seat.store(seat, std::memory_order_release);
    // Only now: a thread that is held back must not put off the checkpoint that it waits for.
    call_dmtcp(dmtcp_disable_ckpt);
}

void leave() {
    if (const unsigned depth = this_thread.depth; depth > 1) return set_depth(depth - 1);
    call_dmtcp(dmtcp_enable_ckpt);
    Seat* seat = this_thread.seat;
    set_depth(0);
    seats.give_up(seat);
}

}  // namespace

bool gate::this_thread_is_inside() { return this_thread.depth > 0; }

void gate::close() {
    this_thread.closed_the_gate = true;
    closed = 1;
}

void gate::open() {
    closed = 0;
    this_thread.closed_the_gate = false;
    futex(FUTEX_WAKE_PRIVATE, INT_MAX);
}

bool gate::anyone_held_back() { return held_back != 0; }

void gate::forget_other_threads() {
    closed = this_thread.closed_the_gate ? 1 : 0;
    held_back = 0;
    this_thread.id = gettid();
    seats.clear_all_but(this_thread_is_inside() ? this_thread.seat.load() : nullptr,
                        this_thread.id);
}

}  // namespace pinmalloc::hooks

PINMALLOC_EXPORT void pinmalloc_private_gate_enter(const char* what) {
    pinmalloc::hooks::enter(what);
}

PINMALLOC_EXPORT void pinmalloc_private_gate_leave() { pinmalloc::hooks::leave(); }
