// One process's statistics, as text or as JSON.
#pragma once

#include "runtime/figures.h"
#include "runtime/statistics_file.h"

namespace pinmalloc::runtime {

struct Record {
    Identity identity;
    bool finished = false;
    std::array<std::uint64_t, figures.size()> values{};

    // Takes the heap's locks, which write() does not.
    void measure();
    void write(Output& output, const Claim* claim, bool json) const;
};

}  // namespace pinmalloc::runtime
