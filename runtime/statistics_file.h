// The name of a process's file of statistics.
#pragma once

#include <optional>
#include <string_view>

#include "base/text.h"

namespace pinmalloc::runtime {

struct Identity {
    int pid = 0;
    std::optional<std::size_t> rank;
    Text host{};

    // The rank comes from the launcher's variables, so no MPI is needed.
    static Identity of_this_process();
};

// Replaces %r, %p, %h and %%. Gives nullopt if the result is too long.
std::optional<Text> expand_file_name(std::string_view pattern, const Identity& identity);

}  // namespace pinmalloc::runtime
