#pragma once

#include <cstdint>

#include "base/units.h"

namespace pinmalloc {

enum class HugePageMode : std::uint8_t { never, on_advice, always };

// What the system does about the largest transparent huge pages that it gives at all. Each size
// has its own setting from Linux 6.8 on. Tests put their own files in `folder`.
HugePageMode huge_page_mode(const char* folder = "/sys/kernel/mm/transparent_hugepage");

// io_uring charges a whole huge page to RLIMIT_MEMLOCK for one pinned byte. A process with a ring
// can afford that if it may lock this much.
constexpr Bytes lockable_for_huge_pages = 1_GiB;

}  // namespace pinmalloc
