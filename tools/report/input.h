// What `pinmalloc report` finds in a file of statistics or in a profile.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "insight/statistics/figures.h"

namespace pinmalloc::tools {

// What an older release did not write is empty.
struct Process {
    std::string file;
    std::uint64_t pid = 0;
    std::optional<std::uint64_t> rank;
    std::string host;
    std::string job;
    std::string program;
    std::string loading;
    std::optional<std::uint64_t> coverage;
    std::optional<bool> handler_registered;
    bool finished = true;
    std::map<pinmalloc_counter_id, std::uint64_t> values;

    // 0 if it is missing.
    std::uint64_t operator[](pinmalloc_counter_id id) const {
        const auto found = values.find(id);
        return found != values.end() ? found->second : 0;
    }
};

// A return address, as a place in a file. `object` is empty if the profile does not say which.
struct Frame {
    std::string_view object;  // Lives as long as the program.
    std::uint64_t offset;

    auto operator<=>(const Frame&) const = default;
};

struct Stack {
    std::vector<Frame> frames;  // The innermost first.
    std::uint64_t peak_bytes = 0;
    std::uint64_t exit_bytes = 0;
    std::uint64_t released_bytes = 0;
    std::uint64_t lost_registrations = 0;
};

struct Input {
    std::vector<Process> processes;  // A job's standard error may hold many.
    std::optional<std::vector<Stack>> profile;
};

// Says what is wrong with a file, without its name.
struct BadInput : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// "-" is standard input. Throws BadInput.
Input read_input(const std::string& file);

// Its part for profiles.
std::vector<Stack> parse_profile(std::string_view text);

// Removes the first line from `text`, and returns it without its ending.
std::string_view take_line(std::string_view& text);

}  // namespace pinmalloc::tools
