// The parts of compat/ that live in libpinmalloc, and what process.cc calls in each. They are
// defined there, so that no folder need include one above it.
#pragma once

#include "base/text.h"

namespace pinmalloc::lam {
// Looks for an MPI's own lam_handle_free, and has it told of releases.
void start();
}  // namespace pinmalloc::lam

namespace pinmalloc::feeder {
// Has every report handed to the caches of UCX, libfabric and Open MPI, loaded now or later.
void start();
// Such as "UCX, Open MPI 4.1.4".
Text fed_stacks();
// For `doctor`: the same, after a warning for each of the others.
Text review();
void finish();
}  // namespace pinmalloc::feeder

namespace pinmalloc::dmtcp {
// `after_restart` is called while the program's threads are stopped, outside the heap.
void start(void (*after_restart)());
}  // namespace pinmalloc::dmtcp

// Only with the bundled heap.
namespace pinmalloc::ptmalloc {
void start();
}  // namespace pinmalloc::ptmalloc
