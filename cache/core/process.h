// Where the caches meet the rest of the process: reports, fork, the gate and the checking mode.
#pragma once

#include "cache/core/entry.h"
#include "dispatch/participants.h"

namespace pinmalloc::cache {

extern Participant participant;

// One subscription serves every cache. It begins with the first, and never ends.
void join_process();

// _Fork and a raw clone run no fork handler, so each way into the caches but a hit begins with
// this. A hit finds that every entry is inherited.
void notice_unannounced_fork();

// It may have to look at the coverage again, so hold no lock.
bool sees_releases();
// Whether a report may call this cache's back end.
bool drops_in_reports(const Cache& cache);

}  // namespace pinmalloc::cache
