#pragma once

#include "base/output.h"
#include "insight/profile/sites.h"

namespace pinmalloc::profile {

// Writes the second line, with its ending.
struct Comment {
    void (*write)(Output& output, const void* context);
    const void* context;
};

// In the text format of gperftools, which every pprof reads, with the peak as the bytes in use.
// The other figures stand in comments.
void write_profile(Output& output, Comment comment, const Sites& sites, const Objects& objects);

}  // namespace pinmalloc::profile
