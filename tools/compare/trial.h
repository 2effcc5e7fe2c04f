// One run of a command under one allocator.
#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "tools/main/commands.h"

namespace pinmalloc::tools {

// As wait4 gives them, and so of the command with all its children.
struct Usage {
    double cpu_seconds = 0;
    double wall_seconds = 0;
    double peak_rss_bytes = 0;  // Of the biggest process.
    double page_faults = 0;
};

struct Mishap {
    std::string ending;      // Such as "exited with status 3".
    std::string last_words;  // The end of its standard error.
};

using Environment = std::vector<std::string>;

// What `change` makes of this process's environment, which is then put back.
Environment environment_after(const std::function<void()>& change);

// Each run reads the same standard input if that is a file, and otherwise none. Its output is
// dropped. Throws an Error if the command cannot be started.
std::variant<Usage, Mishap> run_trial(Arguments command, Environment environment);

}  // namespace pinmalloc::tools
