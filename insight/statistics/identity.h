// Who a process is within its job, and the name that this gives its files.
#pragma once

#include <optional>
#include <string_view>

#include "base/text.h"

namespace pinmalloc::statistics {

struct Identity {
    using Name = std::array<char, 128>;

    int pid = 0;
    std::optional<std::size_t> rank;
    Name host{};
    Name job{};
    Name program{};
    // Stands in for a missing rank: the process that this one has inherited its settings from.
    int first_pid = pid;

    // The rank comes from the launcher's variables, so no MPI is needed.
    static Identity of_this_process();
};

// Replaces %r, %p, %h, %j and %%. Gives nullopt if the result is too long.
std::optional<Text> expand_file_name(std::string_view pattern, const Identity& identity);

}  // namespace pinmalloc::statistics
