// One line of /proc/self/maps.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/units.h"

namespace pinmalloc {

struct Mapping {
    Range range;
    bool readable = false;
    bool executable = false;
    bool shared = false;
    std::uint64_t offset = 0;
    std::uint64_t device = 0;  // As makedev() gives it.
    std::uint64_t inode = 0;
    bool system_v = false;    // A segment from shmat, whose "inode" is its identifier.
    std::string_view path{};  // Part of the line, and as short-lived.

    bool of_file() const { return inode != 0 && !system_v; }
};

// `line` has no newline, and may be cut off anywhere in its path. Empty if it is malformed.
std::optional<Mapping> parse_maps_line(std::string_view line);

}  // namespace pinmalloc
