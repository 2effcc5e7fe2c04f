#pragma once

#include <optional>

#include "malloc/system/headroom.h"

namespace pinmalloc::heap {

// What each process on this machine keeps under each limit. A rank that waits in a barrier cannot
// give anything back, so all together may keep a quarter of what is free, and none more than an
// even share of that.
//
// An entry is a lock on as many bytes of /dev/zero as the process keeps MiB. Every user may lock
// that file, and nothing is left behind: a mapping holds the lock, so it needs no descriptor and
// ends with the process.
class Ledger {
  public:
    // Replaces this process's entries. Returns how much of `wanted` it may keep, which counts
    // `kept` as free.
    Bytes claim(std::span<const Headroom> limits, Bytes wanted, Bytes kept);
    void withdraw();

  private:
    Address hold_ = 0;
};

// The process's own entry under its own limits, for one thread at a time. Nothing if those cannot
// be read.
std::optional<Bytes> share_of_job(Bytes wanted, Bytes kept);
// In a forked child, and after a restart from a checkpoint.
void leave_job();

}  // namespace pinmalloc::heap
