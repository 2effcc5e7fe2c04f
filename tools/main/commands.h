#pragma once

#include <span>
#include <stdexcept>
#include <string>

namespace pinmalloc::tools {

// Followed by a null pointer, as in argv.
using Arguments = std::span<char*>;

// The statuses of env(1), which no common program uses for itself.
enum Status { failed = 125, cannot_execute = 126, not_found = 127 };

struct Error : std::runtime_error {
    explicit Error(const std::string& what, Status code = failed)
        : std::runtime_error(what), status(code) {}
    Status status;
};

inline Error usage_error(const std::string& what) { return Error(what + "; see pinmalloc --help"); }

int help();
int run(Arguments arguments);
int compare(Arguments arguments);
int report(Arguments arguments);
int doctor(Arguments arguments);

}  // namespace pinmalloc::tools
