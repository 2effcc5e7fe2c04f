// A thread first counts itself in, in its own record, and then looks whether the gate is closed. A
// quiesce first closes the gate, and then looks at every record. So either the thread sees the gate
// closed and steps back, or the quiesce sees the thread and waits for it.
#include "dispatch/gate.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "base/assert.h"
#include "base/attributes.h"
#include "dispatch/participants.h"
#include "dispatch/thread_record.h"
#include "dispatch/watchers.h"

extern "C" {
[[gnu::weak]] int dmtcp_disable_ckpt();
[[gnu::weak]] int dmtcp_enable_ckpt();
}

namespace pinmalloc::gate {
namespace {

// Atomic for the sake of this thread's own signal handlers.
PINMALLOC_THREAD_LOCAL std::atomic<unsigned> depth{0};
PINMALLOC_THREAD_LOCAL std::atomic<bool> closed_by_this_thread{false};

constinit std::atomic<int> closed{0};  // A futex.
constinit std::atomic<unsigned> held_back{0};
constinit std::atomic<bool> releases_pass{false};

bool under_dmtcp() { return dmtcp_disable_ckpt != nullptr && dmtcp_enable_ckpt != nullptr; }

[[gnu::noinline]] void call_dmtcp(int (*function)()) {
    const KeepErrno keep_errno;
    const NoCancellation no_cancellation;
    function();
}

void futex(int operation, int value) {
    const KeepErrno keep_errno;
    syscall(SYS_futex, &closed, operation, value, nullptr, nullptr, 0);
}

// A signal handler that interrupts this leaves the count as it found it.
void step_out(ThreadRecord& record) {
    PINMALLOC_ASSERT(record.sections > 0);
    record.sections.store(record.sections - 1, std::memory_order_release);
    end_using_record(record);
}

bool always_passes(const char* what) { return what == a_release && releases_pass; }

// Returns whether the gate is open.
bool step_in(ThreadRecord& record, const char* what) {
    record.section_name.store(what, std::memory_order_relaxed);
    ++record.sections;
    return closed == 0;
}

// For a thread that has stepped in, and found the gate closed.
[[gnu::cold]] void wait_to_pass(const char* what) {
    // Holding a signal handler back inside one of our locks could stop the quiescing thread too.
    if (closed_by_this_thread || this_thread_holds_a_lock()) return;
    ++held_back;
    for (bool open = false; !open && !always_passes(what);) {
        step_out(*current_record());
        do {
            futex(FUTEX_WAIT_PRIVATE, 1);
        } while (closed != 0);
        open = step_in(begin_using_record(), what);
    }
    --held_back;
}

void set_depth(unsigned value) {
    depth.store(value, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
}

}  // namespace

ThreadRecord& enter(const char* what) {
    const unsigned outer = depth;
    if (outer == 0 && !step_in(begin_using_record(), what)) wait_to_pass(what);
    set_depth(outer + 1);
    // Only now: a thread that is held back must not put off the checkpoint that it waits for.
    if (outer == 0) disable_checkpoints();
    return *current_record();
}

void leave() {
    PINMALLOC_ASSERT(depth > 0);
    if (depth > 1) return set_depth(depth - 1);
    enable_checkpoints();
    ThreadRecord& record = *current_record();
    set_depth(0);
    step_out(record);
}

bool this_thread_is_inside() { return depth > 0; }

void close() {
    closed_by_this_thread = true;
    closed = 1;
}

void open() {
    closed = 0;
    closed_by_this_thread = false;
    futex(FUTEX_WAKE_PRIVATE, INT_MAX);
}

bool anyone_held_back() { return held_back != 0; }

bool anyone_inside() {
    return thread_records.any([](const ThreadRecord& record) {
        return record.sections != 0 && !always_passes(record.section_name);
    });
}

bool anyone_releasing() {
    return thread_records.any([](const ThreadRecord& record) {
        return record.sections != 0 && record.section_name == a_release;
    });
}

void let_releases_pass() { releases_pass = true; }

void look_for_dmtcp() { set_watching(Watcher::dmtcp, under_dmtcp()); }

void disable_checkpoints() {
    if (under_dmtcp()) call_dmtcp(dmtcp_disable_ckpt);
}

void enable_checkpoints() {
    if (under_dmtcp()) call_dmtcp(dmtcp_enable_ckpt);
}

void after_fork_in_child() {
    closed = closed_by_this_thread ? 1 : 0;
    held_back = 0;
}

}  // namespace pinmalloc::gate
