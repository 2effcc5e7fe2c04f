// What each call does to pages: written once, for every mechanism.
#pragma once

#include "hooks/calls/call.h"
#include "report/report_set.h"

namespace pinmalloc::hooks {

// Reports what the call is about to release; nothing if the kernel will plainly refuse it.
void report_releases(const Call& call, ReportSet& reports);

// Tells the heap of the marks that the call is about to leave.
void note_marks(const Call& call);
void note_protection(Address address, Bytes length, int protection);

}  // namespace pinmalloc::hooks
