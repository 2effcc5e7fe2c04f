#include "report/quiesce.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <ctime>

#include "base/attributes.h"
#include "report/gate.h"
#include "report/seats.h"
#include "report/watchers.h"

namespace pinmalloc::hooks {
namespace {

using namespace std::chrono_literals;
using Time = std::chrono::nanoseconds;

constexpr Time first_patience = 20ms;

constinit std::atomic<bool> turn_taken{false};
constinit std::atomic<GateParticipant*> participants{nullptr};
PINMALLOC_THREAD_LOCAL unsigned own_quiesces = 0;
PINMALLOC_THREAD_LOCAL std::array<char, 160> timeout_reason{};

// std::chrono's clocks would need libstdc++.
Time now() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return std::chrono::seconds(time.tv_sec) + Time(time.tv_nsec);
}

// Polling keeps every wake-up call off the path of a section.
template <typename Condition>
bool wait_until(Time deadline, Condition holds) {
    for (Time pause = 20us; !holds(); pause = std::min<Time>(2 * pause, 1ms)) {
        if (now() >= deadline) return false;
        const timespec length{.tv_sec = 0, .tv_nsec = static_cast<long>(pause.count())};
        nanosleep(&length, nullptr);
    }
    return true;
}

void announce(bool quiescing) {
    set_watching(Watcher::quiescer, quiescing);
    for (GateParticipant* each = participants; each != nullptr; each = each->next) {
        each->keep_nothing = quiescing;
    }
}

void drop_idle_registrations() {
    for (GateParticipant* each = participants; each != nullptr; each = each->next) {
        each->drop_idle();
    }
}

// A thread inside may need a lock whose owner is held back. So when the wait drags on, those held
// back get to pass, and the next attempt has twice the patience. Leaves the gate closed.
bool drain(Time deadline) {
    for (Time patience = first_patience;; patience *= 2) {
        const auto soon = [&] { return std::min(deadline, now() + patience); };
        // This also keeps back-to-back quiesces from starving everybody else.
        wait_until(soon(), [] { return !gate::anyone_held_back(); });
        gate::close();
        if (wait_until(soon(), [] { return seats.empty(); })) return true;
        if (now() >= deadline) return false;
        gate::open();
    }
}

// Returns null if everybody has left by now.
const char* name_those_inside() {
    constexpr std::size_t most_named = 3;
    char* end = timeout_reason.data();
    const auto append = [&](const char* format, auto... values) {
        const std::size_t room = timeout_reason.data() + timeout_reason.size() - end;
        end += std::min<std::size_t>(snprintf(end, room, format, values...), room - 1);
    };
    append("%s", "the time limit passed; still held:");
    std::size_t named = 0;
    const std::size_t total = seats.census([&](const char* what, pid_t thread) {
        if (named < most_named) append("%s %s (thread %d)", named++ > 0 ? "," : "", what, thread);
    });
    if (total > named) append(" and %zu more", total - named);
    return total > 0 ? timeout_reason.data() : nullptr;
}

void end_turn() {
    announce(false);
    gate::open();
    turn_taken = false;
}

void forget_other_threads() {
    gate::forget_other_threads();
    if (turn_taken && own_quiesces == 0) end_turn();
}

[[gnu::constructor(101)]] void watch_forks() {
    pthread_atfork(nullptr, nullptr, forget_other_threads);
}

}  // namespace

Failure quiesce(int limit_ms) {
    if (gate::this_thread_is_inside()) {
        return {EDEADLK,
                "a thread cannot quiesce from inside a handler, a release or a verbs call"};
    }
    if (own_quiesces > 0) {
        ++own_quiesces;
        return {};
    }
    const KeepErrno keep_errno;
    const NoCancellation no_cancellation;
    const Time deadline = limit_ms < 0 ? Time::max() : now() + std::chrono::milliseconds(limit_ms);
    if (!wait_until(deadline, [] { return !turn_taken.exchange(true); })) {
        return {ETIMEDOUT, "the time limit passed; still held: another thread's pinmalloc_quiesce"};
    }
    announce(true);
    drop_idle_registrations();
    if (const char* reason = drain(deadline) ? nullptr : name_those_inside()) {
        end_turn();
        return {ETIMEDOUT, reason};
    }
    own_quiesces = 1;
    return {};
}

Failure resume() {
    if (own_quiesces == 0) return {EPERM, "this thread has no pinmalloc_quiesce to resume from"};
    if (--own_quiesces == 0) end_turn();
    return {};
}

}  // namespace pinmalloc::hooks

PINMALLOC_EXPORT void pinmalloc_private_gate_join(pinmalloc::hooks::GateParticipant* participant) {
    using namespace pinmalloc::hooks;
    participant->next = participants;
    while (!participants.compare_exchange_weak(participant->next, participant)) {
    }
    // A quiesce may be under way, and may end at any moment.
    do {
        participant->keep_nothing = is_watching(Watcher::quiescer);
    } while (participant->keep_nothing != is_watching(Watcher::quiescer));
}
