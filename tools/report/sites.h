// Merges profiles, by the function that each stack is charged to.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/report/calls.h"

namespace pinmalloc::tools {

struct Site {
    std::string function;
    std::uint64_t total = 0;  // Over all processes.
    std::uint64_t most = 0;   // In any one, which is this:
    std::string most_in;
    // Of its heaviest stack.
    std::int64_t heaviest = 0;
    std::string source;
    std::string wrapper;
    std::vector<std::string> callers;
};

// The functions, by one measure.
struct Ranking {
    const char* key;
    const char* title;
    Unit unit;
    std::map<std::string, Site> sites{};

    std::uint64_t total() const;
    // Those that have at least `least_share` of the total.
    std::vector<const Site*> heaviest(std::size_t count, double least_share = 0) const;
};

class Sites {
  public:
    explicit Sites(std::vector<std::string> wrappers) : calls_(std::move(wrappers)) {}

    void add(const Process& process, std::vector<Stack> stacks);
    std::vector<Ranking> rank();

  private:
    struct Profile {
        std::string label;
        bool finished;
        std::vector<std::pair<const Frames*, Amounts>> stacks;
    };
    using ByStack = std::map<const Frames*, std::int64_t>;

    static ByStack measure(const Profile& profile, std::uint64_t Amounts::*member);
    void find_wrappers();
    void add_to(Ranking& ranking, const std::string& label, const ByStack& amounts);

    Calls calls_;
    // The ranks of a job have much the same stacks, so each is kept once.
    std::map<Frames, std::optional<Charge>> stacks_;
    std::vector<Profile> profiles_;
    std::map<Process::Key, std::map<std::uint64_t, Profile>> snapshots_;
};

}  // namespace pinmalloc::tools
