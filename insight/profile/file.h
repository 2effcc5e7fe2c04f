#pragma once

#include "base/output.h"
#include "insight/profile/sites.h"

namespace pinmalloc::profile {

// Writes the second line, with its ending.
struct Comment {
    void (*write)(Output& output, const void* context);
    const void* context;
};

enum class Moment { peak, now };

// In the text format of gperftools, which every pprof reads, with the bytes in use at that moment.
// The other figures stand in comments.
void write_profile(Output& output, Comment comment, Moment moment, const Sites& sites,
                   const Objects& objects);

}  // namespace pinmalloc::profile
