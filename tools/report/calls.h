// From a stack's addresses to the function that is to answer for its bytes.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "tools/report/input.h"

namespace pinmalloc::tools {

struct Call {
    std::string function;
    std::string source;
    bool is_named = true;
    bool is_run_time = false;  // Of libc, a language's library or pinmalloc. These are never shown.
    bool is_wrapper = false;   // By its name, or by the user's word.
};

struct Charge {
    const Call* culprit;
    const Call* wrapper;               // The outermost that it has gone through, or null.
    std::vector<const Call*> callers;  // The nearest few.
};

// What all profiles have on one stack, at their peaks.
struct Holding {
    const Frames* frames;
    std::uint64_t bytes;
    std::uint64_t blocks;
};

class Calls {
  public:
    // The patterns are a shell's, for the names of functions or files that count as wrappers.
    explicit Calls(std::vector<std::string> patterns) : patterns_(std::move(patterns)) {}

    // Finds the wrappers whose names do not give them away.
    void find_wrappers(std::span<const Holding> holdings);

    Charge charge(const Frames& frames);

  private:
    using Chain = std::vector<const Call*>;
    using Holdings = std::vector<const Holding*>;

    const std::vector<Call>& calls_at(Frame frame);
    Chain chain_of(const Frames& frames, std::size_t length, const Call** wrapper = nullptr);
    std::map<std::string, Holdings> by_function(const Holdings& holdings, std::size_t level);
    bool serves_several(const Holdings& holdings);

    std::vector<std::string> patterns_;
    std::set<std::string> found_wrappers_;
    std::map<Frame, std::vector<Call>> calls_;
};

}  // namespace pinmalloc::tools
