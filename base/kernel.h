// How kernels differ in what they do with pinned pages.
#pragma once

#include <sys/utsname.h>

#include <cstring>

#include "base/filter.h"
#include "base/units.h"

namespace pinmalloc {

// In doubt, it is.
inline bool linux_is_before(const char* release) {
    utsname system{};
    return optional_call(SYS_uname, &system) != 0 || strverscmp(system.release, release) < 0;
}

// Fork shares pinned pages like any other, and the parent's next write moves it to a copy.
inline bool fork_takes_pinned_pages() { return linux_is_before("5.12"); }

// A ring's buffer stays charged for about a second after its slot is emptied.
inline bool rings_unpin_late() { return linux_is_before("6.4"); }

// What one page of page tables maps.
inline Bytes huge_page_bytes() { return page_size() / sizeof(std::uint64_t) * page_size(); }

}  // namespace pinmalloc
