// Merges profiles, by the program's own function that made each call.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/report/input.h"

namespace pinmalloc::tools {

struct Site {
    std::string function;
    std::uint64_t total = 0;  // Over all processes.
    std::uint64_t most = 0;   // In any one, which is this:
    std::string most_in;
    // Of its heaviest stack.
    std::uint64_t heaviest = 0;
    std::string source;
    std::vector<std::string> callers;
};

// The functions, by one measure.
struct Ranking {
    const char* key;
    const char* title;
    Unit unit;
    std::uint64_t Stack::*measure;
    std::map<std::string, Site> sites{};

    std::uint64_t total() const;
    std::vector<const Site*> heaviest(std::size_t count) const;
};

class Sites {
  public:
    void add(const Process& process, const std::vector<Stack>& stacks);

    std::vector<Ranking> rankings{
        {"peak", "Live at the peak", Unit::bytes, &Stack::peak_bytes},
        {"exit", "Live at exit", Unit::bytes, &Stack::exit_bytes},
        {"lost_registrations", "Registrations that pinmalloc's caches lost", Unit::count,
         &Stack::lost_registrations},
        {"released", "Released, which an MPI must pin again", Unit::bytes, &Stack::released_bytes},
    };

  private:
    struct Call {
        std::string function;
        std::string source;
        bool is_library;  // Passes on an allocation that somebody else asked for.
    };

    const std::vector<Call>& calls_at(Frame frame);
    std::vector<const Call*> own_calls(const Stack& stack, std::size_t count);

    std::map<Frame, std::vector<Call>> calls_;
};

}  // namespace pinmalloc::tools
