// What the runs add up to.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "insight/statistics/figures.h"
#include "tools/compare/trial.h"

namespace pinmalloc::tools {

struct Measure {
    const char* key;
    const char* title;
    double Usage::*member;
    Unit unit;
    // A smaller difference counts as none. Loading one more library makes that much.
    double least_difference;
};

inline constexpr std::array measures{
    Measure{"cpu_seconds", "CPU time", &Usage::cpu_seconds, Unit::nanoseconds, 0.01},
    Measure{"wall_seconds", "wall time", &Usage::wall_seconds, Unit::nanoseconds, 0.01},
    Measure{"peak_rss_bytes", "peak RSS", &Usage::peak_rss_bytes, Unit::bytes, 4 << 20},
    // Faults matter only through the time that they take.
    Measure{"page_faults", "page faults", &Usage::page_faults, Unit::count, 1e300},
};

struct Contender {
    std::string name;
    Environment environment;
    std::vector<Usage> runs{};
    std::optional<Mishap> mishap{};

    std::vector<double> sorted(const Measure& measure) const;
    double median(const Measure& measure) const;
};

// One sentence. The first contender is the command as it is, the second is pinmalloc.
std::string verdict(std::span<const Contender> contenders);

}  // namespace pinmalloc::tools
