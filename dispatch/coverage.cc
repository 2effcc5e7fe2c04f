#include "dispatch/coverage.h"

#include <atomic>

#include "dispatch/dispatcher.h"

namespace pinmalloc {
namespace {

constinit std::atomic<unsigned> dropped{0};

}  // namespace

// LAM's handlers are spared: they would deregister what is in use, and then cache as before.
void drop_coverage(unsigned flags) {
    if ((flags & ~dropped.fetch_or(flags)) != 0) const Report report(everywhere, Whom::not_classic);
}

unsigned dropped_coverage() { return dropped; }

}  // namespace pinmalloc
