// Deregistering the entries that the registry has doomed.
#pragma once

#include "base/guards.h"
#include "cache/core/process.h"
#include "cache/core/registry.h"

namespace pinmalloc::cache {

// Any work that may call a back end. The heap releases nothing meanwhile.
struct SlowPath {
    SlowPath() { notice_unannounced_fork(); }

    KeepErrno keep_errno;
    NoCancellation no_cancellation;
    LibrarySection section{"the registration cache"};
};

// A back end may hold its own locks here, so the releases that it causes drop nothing.
class InBackend : Immovable {
  public:
    InBackend() {
        PINMALLOC_ASSERT(held_locks.empty());
        ++this_thread.backend_calls;
    }
    ~InBackend() { --this_thread.backend_calls; }
};

struct Selection {
    Cache* cache = nullptr;  // Null for all.
    Range range = all_addresses;
    bool in_report = false;
    bool in_backend = this_thread.backend_calls != 0;
};

// Another thread's drop may be waiting for a driver's lock that this thread holds. No registration
// gets stale by going late, so only the end of a cache waits without limit.
enum class Wait { within_reason, fully };

// These need a SlowPath or a report around them. The first says whether a device let any go.
bool drop_doomed(Selection selection);
// Also waits for those that other threads have begun to drop. False if it gave up.
bool drop_doomed_and_wait(Selection selection, Wait wait = Wait::within_reason);
// Drops what reports have had to leave, and applies the posted releases.
void drop_backlog();

void flush(Cache* cache_or_all, Wait wait = Wait::within_reason);
// Leaves other threads' drops to the gate, which waits for them within a time limit.
void flush_for_quiesce();

}  // namespace pinmalloc::cache
