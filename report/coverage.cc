#include "report/coverage.h"

#include <atomic>

namespace pinmalloc {
namespace {

constinit std::atomic<unsigned> dropped{0};

}  // namespace

void drop_coverage(unsigned flags) { dropped |= flags; }

unsigned dropped_coverage() { return dropped; }

}  // namespace pinmalloc
