#include "dispatch/participants.h"

#include "base/filter.h"
#include "base/mutex.h"
#include "dispatch/dispatcher.h"
#include "dispatch/watchers.h"

namespace pinmalloc {
namespace {

constinit std::atomic<Participant*> newest{nullptr};

}  // namespace

void join(Participant& participant) {
    bool joined = false;
    for_each_participant([&](Participant& each) { joined |= &each == &participant; });
    while (!joined) joined = newest.compare_exchange_weak(participant.next, &participant);
    if (has_own_filter) participant.note_own_filter(false);
    // A quiesce may be under way, and may end at any moment.
    do {
        participant.keep_nothing = is_watching(Watcher::quiescer);
    } while (participant.keep_nothing != is_watching(Watcher::quiescer));
}

Participant* newest_participant() { return newest; }

bool this_thread_holds_a_lock() {
    bool found = !held_locks.empty();
    for_each_participant([&](Participant& each) { found = found || each.holds_lock(); });
    return found;
}

bool trim_participants() {
    bool any = false;
    if (heap_may_release()) for_each_participant([&](Participant& each) { any |= each.trim(); });
    return any;
}

bool is_registered(Range pages) {
    bool found = false;
    for_each_participant([&](Participant& each) { found = found || each.is_registered(pages); });
    return found;
}

bool registration_in_use(Range bytes) {
    bool found = false;
    for_each_participant([&](Participant& each) { found = found || each.is_in_use(bytes); });
    return found;
}

}  // namespace pinmalloc
