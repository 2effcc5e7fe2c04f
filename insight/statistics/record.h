// One process's statistics, as text or as JSON.
#pragma once

#include "insight/statistics/figures.h"
#include "insight/statistics/file.h"
#include "insight/statistics/timeline.h"

namespace pinmalloc::statistics {

struct Record {
    Identity identity;
    bool finished = false;
    unsigned snapshot = 0;  // The number of the snapshot that is being written, from 1.
    std::array<std::uint64_t, figures.size()> values{};
    Timeline timeline;

    // Takes the heap's locks, which write() does not.
    void measure();
    void write(Output& output, const Claim* claim, bool json) const;
};

}  // namespace pinmalloc::statistics
