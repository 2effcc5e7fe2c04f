// What the statistics need from the folders above. runtime/process.cc fills it in.
#pragma once

#include <pinmalloc/pinmalloc.h>

#include "base/failure.h"
#include "base/text.h"

namespace pinmalloc::statistics {

struct Host {
    // The counters that the memory manager keeps. Others are 0.
    std::size_t (*manager_counter)(pinmalloc_counter_id id);
    Failure (*start_watching)();
    Text (*fed_stacks)();
};

extern const Host host;

}  // namespace pinmalloc::statistics
