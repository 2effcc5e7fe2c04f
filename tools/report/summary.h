// What a job's files add up to. Each of the report's formats prints this.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/report/input.h"
#include "tools/report/sites.h"

namespace pinmalloc::tools {

// Among the processes that have the figure. Of an even number, the median is the lower middle one.
struct Spread {
    const Figure* figure;
    const Process* least;
    const Process* median;
    const Process* most;

    std::uint64_t value(const Process* process) const { return (*process)[figure->id]; }
};

struct Outlier {
    const Process* process;
    Spread spread;
};

struct Advice {
    std::string finding;
    std::string setting;
};

struct Skipped {
    std::string file;
    std::string reason;
};

// It points into its list of processes, so it cannot be copied.
struct Summary {
    explicit Summary(std::vector<Process> all);
    Summary(const Summary&) = delete;

    std::vector<Process> processes;  // In order of rank.
    std::size_t helpers = 0;         // Shells and the like that share a rank, which are left out.
    std::vector<Spread> spreads;
    std::vector<Outlier> outliers;  // For each process its most telling figure; the worst first.
    std::vector<const Process*> unfinished;
    std::vector<std::pair<std::uint64_t, std::uint64_t>> missing_ranks;  // The first and the last.
    std::vector<Advice> advice;

    std::vector<Ranking> rankings;  // Empty without a profile.
    bool has_shortened_stacks = false;
    std::vector<Skipped> skipped;

    // False of the few KiB that any program leaves at its exit, and the like.
    bool has_real_share(const Ranking& ranking) const;
};

// Less than this is not worth a reader's time.
inline constexpr double real_share = 0.02;

std::vector<Advice> advise(std::span<const Process> processes);

// Sentences that the text and the page share. The first of overview() is the title.
std::vector<std::string> overview(const Summary& summary);
std::vector<std::string> warnings(const Summary& summary, std::size_t most_names);

std::string as_text(const Summary& summary);
std::string as_json(const Summary& summary);
std::string as_html(const Summary& summary);

}  // namespace pinmalloc::tools
