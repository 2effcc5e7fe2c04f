#include "tools/report/summary.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "base/text.h"
#include "base/units.h"
#include "tools/main/words.h"

namespace pinmalloc::tools {
namespace {

// With %p in the name, a rank's wrapper and whatever that runs have files too.
std::size_t remove_helpers(std::vector<Process>& processes) {
    const auto rank_of = [](const Process& each) {
        return std::tuple(each.job, each.host, each.rank);
    };
    std::map<decltype(rank_of({})), std::pair<std::uint64_t, std::string>> biggest;
    for (const Process& process : processes) {
        auto& so_far = biggest[rank_of(process)];
        so_far = std::max(so_far,
                          {is_wrapper(process.program) ? 0 : 1 + process.size(), process.program});
    }
    return std::erase_if(processes, [&](const Process& process) {
        // Without a rank, two programs need have nothing to do with each other.
        return (process.rank || is_wrapper(process.program)) &&
               process.values.contains(PINMALLOC_PEAK_USED_BYTES) &&
               process.program != biggest[rank_of(process)].second;
    });
}

std::optional<Spread> spread_of(const Figure& figure, std::span<const Process> processes) {
    std::vector<std::pair<std::uint64_t, const Process*>> sorted;
    for (const Process& process : processes) {
        if (process.values.contains(figure.id)) sorted.emplace_back(process[figure.id], &process);
    }
    if (sorted.empty()) return std::nullopt;
    std::ranges::sort(sorted);
    return Spread{&figure, sorted.front().second, sorted[(sorted.size() - 1) / 2].second,
                  sorted.back().second};
}

// Half as much again as the median, and by enough to matter. More of a good thing is no worry.
bool stands_out(const Spread& spread, const Process& process) {
    const Figure& figure = *spread.figure;
    for (const auto good :
         {PINMALLOC_ALL_CACHE_HITS, PINMALLOC_REUSED_BYTES, PINMALLOC_PEAK_HUGE_PAGE_BYTES}) {
        if (figure.id == good) return false;
    }
    const std::uint64_t notable = figure.id == PINMALLOC_PAGE_FAULTS ? 100'000
                                  : figure.unit == Unit::bytes       ? 16_MiB
                                  : figure.unit == Unit::nanoseconds ? 1'000'000'000
                                                                     : 1000;
    const std::uint64_t median = spread.value(spread.median);
    return spread.value(&process) >= median + std::max(median / 2, notable);
}

std::vector<Outlier> find_outliers(const Summary& summary) {
    std::vector<Outlier> outliers;
    for (const Process& process : summary.processes) {
        const auto found = std::ranges::find_if(
            summary.spreads, [&](const Spread& spread) { return stands_out(spread, process); });
        if (found != summary.spreads.end()) outliers.push_back({&process, *found});
    }
    std::ranges::sort(outliers, {}, [](const Outlier& outlier) {
        return std::tuple(outlier.spread.figure, ~outlier.spread.value(outlier.process),
                          outlier.process);
    });
    return outliers;
}

std::vector<std::string> distinct(const Summary& summary, std::string Process::*member) {
    std::set<std::string> values;
    for (const Process& process : summary.processes) values.insert(process.*member);
    values.erase("");
    return {values.begin(), values.end()};
}

std::string describe_coverage(std::uint64_t coverage) {
    std::vector<std::string> kinds;
    for (const auto& [flag, name] : {std::pair{PINMALLOC_SEES_HEAP, "heap"},
                                     {PINMALLOC_SEES_MAPPINGS, "mappings"},
                                     {PINMALLOC_SEES_FILES, "files"},
                                     {PINMALLOC_SEES_SYSCALL, "syscall"},
                                     {PINMALLOC_SEES_LIBC, "libc"}}) {
        if ((coverage & flag) != 0) kinds.emplace_back(name);
    }
    return kinds.empty() ? "nothing" : join(kinds, ", ", kinds.size());
}

std::optional<std::string> describe_handlers(const Summary& summary) {
    std::size_t known = 0;
    std::size_t registered = 0;
    std::uint64_t coverage = ~0ULL;
    for (const Process& process : summary.processes) {
        known += process.handler_registered ? 1 : 0;
        if (process.handler_registered != true) continue;
        ++registered;
        coverage &= process.coverage.value_or(0);
    }
    if (known == 0) return std::nullopt;
    const std::string loading = "Loading: " + join(distinct(summary, &Process::loading), ", ", 4);
    if (registered == 0) return loading + ". No handler was registered.";
    return loading + ". A handler in " + std::to_string(registered) + " of " +
           std::to_string(known) + ", which saw: " + describe_coverage(coverage) + ".";
}

// Only what was counted. What another allocator would have needed is for `compare` to measure.
std::optional<std::string> describe_totals(const Summary& summary) {
    const auto total = [&](pinmalloc_counter_id id) {
        std::uint64_t sum = 0;
        for (const Process& process : summary.processes) sum += process[id];
        return sum;
    };
    std::vector<std::string> totals;
    if (const std::uint64_t faults = total(PINMALLOC_PAGE_FAULTS)) {
        totals.push_back(std::to_string(faults) + " page faults");
        const std::uint64_t huge = total(PINMALLOC_PEAK_HUGE_PAGE_BYTES);
        totals.push_back((huge != 0 ? amount(huge, Unit::bytes) : "nothing") +
                         " seen on huge pages");
    }
    if (const std::uint64_t count = total(PINMALLOC_VERBS_REGISTRATIONS))
        totals.push_back(count_of(count, "registration", "registrations") + " with libibverbs");
    if (const std::uint64_t hits = total(PINMALLOC_ALL_CACHE_HITS)) {
        totals.push_back(std::to_string(hits) + " hits in " +
                         std::to_string(hits + total(PINMALLOC_ALL_CACHE_MISSES)) +
                         " lookups of pinmalloc's caches");
    }
    if (totals.empty()) return std::nullopt;
    return "In all: " + join(totals, ", ", totals.size()) + ".";
}

}  // namespace

Summary::Summary(std::vector<Process> all) : processes(std::move(all)) {
    helpers = remove_helpers(processes);
    std::ranges::sort(processes, {},
                      [](const Process& each) { return std::tie(each.rank, each.file, each.pid); });
    for (const Figure& figure : figures) {
        if (const auto spread = spread_of(figure, processes)) spreads.push_back(*spread);
    }
    outliers = find_outliers(*this);
    std::optional<std::uint64_t> last_rank;
    for (const Process& process : processes) {
        if (process.ended_early()) unfinished.push_back(&process);
        if (last_rank && process.rank > *last_rank + 1)
            missing_ranks.emplace_back(*last_rank + 1, process.rank.value_or(0) - 1);
        last_rank = process.rank;
    }
    advice = advise(processes);
}

bool Summary::has_real_share(const Ranking& ranking) const {
    if (ranking.unit != Unit::bytes || &ranking == &rankings.front()) return true;
    std::uint64_t most = 0;
    for (const Ranking& other : rankings) {
        if (other.key != std::string_view("released")) most = std::max(most, other.total());
    }
    return ranking.total() >= real_share * most;
}

std::vector<std::string> overview(const Summary& summary) {
    std::string title = count_of(summary.processes.size(), "process", "processes");
    const auto programs = distinct(summary, &Process::program);
    const auto hosts = distinct(summary, &Process::host);
    const auto jobs = distinct(summary, &Process::job);
    if (!programs.empty()) title += " of " + join(programs, ", ", 3);
    if (!hosts.empty()) title += " on " + count_of(hosts.size(), "host", "hosts");
    if (!jobs.empty()) title += ", job " + join(jobs, ", ", 3);

    std::vector lines{title};
    if (const auto handlers = describe_handlers(summary)) lines.push_back(*handlers);
    if (const auto stacks = distinct(summary, &Process::fed_stacks); !stacks.empty())
        lines.push_back("Fed: " + join(stacks, "; ", 2) + ".");
    if (const auto totals = describe_totals(summary)) lines.push_back(*totals);
    if (summary.helpers != 0) {
        lines.push_back(
            "Left out: " + count_of(summary.helpers, "smaller program", "smaller programs") +
            " that the ranks also ran.");
    }
    return lines;
}

std::vector<std::string> warnings(const Summary& summary, std::size_t most_names) {
    std::vector<std::string> lines;
    std::vector<std::string> names;
    const auto add_line = [&](const std::string& title) {
        if (!names.empty()) lines.push_back(title + ": " + join(names, ", ", most_names) + ".");
        names.clear();
    };
    // A job that ran out of memory wants to know its biggest.
    std::vector<const Process*> unfinished = summary.unfinished;
    std::ranges::sort(unfinished, {},
                      [](const Process* each) { return std::pair(~each->size(), each); });
    for (const Process* process : unfinished)
        names.push_back(label(*process) + " (peak " + amount(process->size(), Unit::bytes) + ")");
    add_line("Never finished");
    for (const auto& [first, last] : summary.missing_ranks)
        names.push_back(std::to_string(first) + (first == last ? "" : "-" + std::to_string(last)));
    add_line("Ranks without a file");
    for (const Skipped& skipped : summary.skipped) names.push_back(skipped.file);
    add_line("Skipped");
    if (summary.has_shortened_stacks)
        lines.emplace_back("There were too many different stacks, so some lack their outer calls.");

    for (const auto& [process, spread] :
         std::span(summary.outliers).first(std::min(most_names, summary.outliers.size()))) {
        const Unit unit = spread.figure->unit;
        lines.push_back("Stands out: " + label(*process) + ", with " + spread.figure->name +
                        " of " + amount(spread.value(process), unit) + " against a median of " +
                        amount(spread.value(spread.median), unit) + ".");
    }
    if (summary.outliers.size() > most_names)
        lines.push_back(std::to_string(summary.outliers.size() - most_names) + " more stand out.");
    return lines;
}

}  // namespace pinmalloc::tools
