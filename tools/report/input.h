// What `pinmalloc report` finds in a file of statistics or in a profile.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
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
    std::string fed_stacks;
    std::string loading;
    std::optional<std::uint64_t> coverage;
    std::optional<bool> handler_registered;
    bool finished = true;
    std::optional<std::uint64_t> snapshot;  // Its number, if the file is one.
    std::uint64_t step_nanoseconds = 0;
    std::vector<std::uint64_t> used_by_step;
    std::map<pinmalloc_counter_id, std::uint64_t> values;

    // The same in all files of one process.
    using Key = std::tuple<std::string, std::uint64_t, std::optional<std::uint64_t>>;
    Key key() const { return {host, pid, rank}; }
    std::uint64_t size() const { return (*this)[PINMALLOC_PEAK_USED_BYTES]; }
    bool ended_early() const { return !finished && !snapshot; }

    // 0 if it is missing.
    std::uint64_t operator[](pinmalloc_counter_id id) const {
        const auto found = values.find(id);
        return found != values.end() ? found->second : 0;
    }
};

// "rank 3 on node7", or "process 4711" without a rank or a host.
std::string label(const Process& process);

// A return address, as a place in a file. `object` is empty if the profile does not say which.
struct Frame {
    std::string_view object;  // Lives as long as the program.
    std::uint64_t offset;

    auto operator<=>(const Frame&) const = default;
};

using Frames = std::vector<Frame>;  // The innermost first.

struct Amounts {
    std::uint64_t bytes = 0;  // In use at the peak, or at a snapshot.
    std::uint64_t blocks = 0;
    std::uint64_t exit_bytes = 0;
    std::uint64_t released_bytes = 0;
    std::uint64_t lost_registrations = 0;
};

struct Stack {
    Frames frames;
    Amounts amounts;
};

struct DamagedRecord {
    std::size_t line;
    std::string reason;
};

struct Input {
    std::vector<Process> processes;  // A job's standard error may hold many.
    std::vector<DamagedRecord> damaged;
    std::optional<std::vector<Stack>> profile;
    bool has_shortened_stacks = false;
};

// Says what is wrong with a file, without its name.
struct BadInput : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// "-" is standard input. Throws BadInput.
Input read_input(const std::string& file);

// Its parts.
void parse_records(std::string_view text, Input& input);
std::vector<Stack> parse_profile(std::string_view text);

// Removes the first line from `text`, and returns it without its ending.
std::string_view take_line(std::string_view& text);

}  // namespace pinmalloc::tools
