#include "dispatch/quiesce.h"

#include <algorithm>

#include "base/attributes.h"
#include "base/clock.h"
#include "base/text.h"
#include "dispatch/gate.h"
#include "dispatch/last_error.h"
#include "dispatch/participants.h"
#include "dispatch/thread_record.h"
#include "dispatch/watchers.h"

namespace pinmalloc {
namespace {

using namespace std::chrono_literals;

constexpr Time first_patience = 20ms;

constinit std::atomic<bool> turn_taken{false};
PINMALLOC_THREAD_LOCAL unsigned own_quiesces = 0;

void announce(bool quiescing) {
    set_watching(Watcher::quiescer, quiescing);
    for_each_participant([&](Participant& each) { each.keep_nothing = quiescing; });
}

// A thread inside may need a lock whose owner is held back. So when the wait drags on, those held
// back get to pass, and the next attempt has twice the patience. Leaves the gate closed.
bool drain(Time deadline) {
    for (Time patience = first_patience;; patience *= 2) {
        const auto soon = [&] { return std::min(deadline, now() + patience); };
        // This also keeps back-to-back quiesces from starving everybody else.
        poll_until([] { return !gate::anyone_held_back(); }, soon());
        gate::close();
        if (poll_until([] { return !gate::anyone_inside(); }, soon())) return true;
        if (now() >= deadline) return false;
        gate::open();
    }
}

// No failure if everybody has left by now.
Failure name_those_inside() {
    constexpr std::size_t most_named = 3;
    Text names{};
    std::size_t total = 0;
    thread_records.for_each([&](const ThreadRecord& record) {
        if (record.sections == 0 || ++total > most_named) return;
        names = format_text("%s%s %s (thread %d)", names.data(), total > 1 ? "," : "",
                            record.section_name.load(), record.thread.load());
    });
    if (total == 0) return {};
    if (total > most_named)
        names = format_text("%s and %zu more", names.data(), total - most_named);
    return explain(ETIMEDOUT, "the time limit passed; still held:%s", names.data());
}

void end_turn() {
    announce(false);
    gate::open();
    turn_taken = false;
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
    if (!poll_until([] { return !turn_taken.exchange(true); }, deadline)) {
        return {ETIMEDOUT, "the time limit passed; still held: another thread's pinmalloc_quiesce"};
    }
    announce(true);
    for_each_participant([](Participant& each) { each.drop_idle(); });
    if (const Failure failure = drain(deadline) ? Failure{} : name_those_inside()) {
        end_turn();
        return failure;
    }
    own_quiesces = 1;
    return {};
}

Failure resume() {
    if (own_quiesces == 0) return {EPERM, "this thread has no pinmalloc_quiesce to resume from"};
    if (--own_quiesces == 0) end_turn();
    return {};
}

void forget_others_quiesce() {
    gate::after_fork_in_child();
    if (turn_taken && own_quiesces == 0) end_turn();
}

}  // namespace pinmalloc
