#include "cache/core/drop.h"

#include <fcntl.h>

#include <cstdio>
#include <cstring>

#include "base/raw_syscall.h"
#include "cache/core/process.h"

namespace pinmalloc::cache {
namespace {

using namespace std::chrono_literals;

// A back end may use another cache, and must then not be entered again.
Entry* next_doomed(const Selection& selection) {
    if (selection.cache != nullptr) return selection.cache->contents.doomed.front();
    if (selection.in_backend) return registry.note_backlog(), nullptr;
    if (Entry* entry = registry.in(State::doomed).first_overlapping(selection.range)) return entry;
    Entry* entry = registry.in(State::deferred).first_overlapping(selection.range);
    if (entry == nullptr || !selection.in_report) return entry;
    return registry.note_backlog(), nullptr;
}

Entry* claim_doomed(const Selection& selection) {
    if (!registry.may_overlap(selection.range, {State::doomed, State::deferred})) return nullptr;
    const RegistryLock lock;
    if (selection.cache != nullptr && selection.cache->born_in != generation) return nullptr;
    Entry* entry = next_doomed(selection);
    // A signal handler may have forked since the lock was taken.
    if (entry == nullptr || entry->is_inherited()) return nullptr;
    registry.begin_dropping(*entry);
    return entry;
}

bool deregister(const Entry& entry) {
    const Cache& cache = *entry.cache;
    const pinmalloc_backend& backend = cache.device.backend;
    return backend.deregister_range(backend.context, entry.range().pointer(), entry.range().size(),
                                    entry.key) == 0;
}

struct Drop {
    Cache* cache = nullptr;
    pid_t thread = 0;
};

// A selected drop that is under way, and began no later than `newest`, which the first call sets.
Drop find_drop(const Selection& selection, std::uint64_t& newest) {
    if (!registry.may_overlap(selection.range, {State::dropping})) return {};
    const RegistryLock lock;
    newest = std::min(newest, registry.drops_begun);
    const Entry* found =
        registry.in(State::dropping).first_overlapping(selection.range, [&](const Entry& entry) {
            return entry.drop_number <= newest &&
                   (selection.cache == nullptr || entry.cache == selection.cache) &&
                   (!selection.in_report || drops_in_reports(*entry.cache));
        });
    return found != nullptr ? Drop{found->cache, found->dropper} : Drop{};
}

// As opposed to running, waiting for a processor, or busy in the kernel.
bool may_be_asleep(pid_t thread) {
    std::array<char, 64> text{};
    snprintf(text.data(), text.size(), "/proc/self/task/%d/stat", thread);
    const long file = kernel(SYS_openat, AT_FDCWD, text.data(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return true;
    kernel(SYS_read, file, text.data(), text.size() - 1);
    kernel(SYS_close, file);
    const char* end_of_name = strrchr(text.data(), ')');
    return end_of_name == nullptr || (end_of_name[2] != 'R' && end_of_name[2] != 'D');
}

// A back end that has once made a thread wait in vain gets less time in future.
bool is_stuck(Drop drop, Time waited) {
    constexpr Time least_patience = 1ms;
    constexpr Time patience_with_spinning = 2s;
    const Time patience = drop.cache->patience;
    if (waited < patience || (waited < patience_with_spinning && !may_be_asleep(drop.thread))) {
        return false;
    }
    drop.cache->patience = std::max(patience / 2, least_patience);
    return true;
}

void withdraw_all(Cache* cache_or_all) {
    const RegistryLock lock;
    if (cache_or_all == nullptr || cache_or_all->born_in == generation) {
        registry.retire_all(cache_or_all);
    }
}

}  // namespace

bool drop_doomed(Selection selection) {
    // Around the claim too, or a signal handler's release could wait for this very thread.
    const InBackend in_backend;
    bool any = false;
    while (Entry* entry = claim_doomed(selection)) {
        const bool deregistered = deregister(*entry);
        const RegistryLock lock;
        registry.finish_dropping(*entry, deregistered);
        any |= deregistered;
    }
    return any;
}

bool drop_doomed_and_wait(Selection selection, Wait wait) {
    drop_doomed(selection);
    // Inside a back end, the drop to wait for might be this thread's own.
    if (selection.in_backend) return true;
    std::uint64_t newest = UINT64_MAX;
    Time began{};
    for (unsigned round = 0;; back_off(round++)) {
        const Drop drop = find_drop(selection, newest);
        if (drop.cache == nullptr) return true;
        if (round == 0) began = now();
        if (wait == Wait::within_reason && is_stuck(drop, now() - began)) return false;
    }
}

void drop_backlog() {
    if (!notices.need_lock()) return;
    {
        const RegistryLock lock;
        registry.note_backlog();
    }
    drop_doomed({});
}

void flush(Cache* cache_or_all, Wait wait) {
    if (!held_locks.empty()) return;  // A fork may flush, even a signal handler's.
    const SlowPath slow_path;
    withdraw_all(cache_or_all);
    drop_doomed_and_wait({.cache = cache_or_all}, wait);
}

void flush_for_quiesce() {
    const SlowPath slow_path;
    shrink_pools.load()(nullptr);
    withdraw_all(nullptr);
    drop_doomed({});
}

}  // namespace pinmalloc::cache
