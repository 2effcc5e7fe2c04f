#include "tools/compare/verdict.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "tools/main/words.h"

namespace pinmalloc::tools {
namespace {

constexpr double least_share = 0.02;
constexpr std::size_t least_runs = 3;

// Mann and Whitney's test, at about 2% for a false alarm. With under five runs each, the best that
// can be had is that every run of one beats every run of the other.
bool stands_out_from_noise(std::span<const double> ones, std::span<const double> others) {
    double lead = 0;
    for (const double one : ones) {
        for (const double other : others) lead += one < other ? 0.5 : one > other ? -0.5 : 0;
    }
    const auto pairs = static_cast<double>(ones.size() * others.size());
    const double deviation = std::sqrt(pairs * (ones.size() + others.size() + 1) / 12);
    return std::abs(lead) >= std::min(2.33 * deviation, pairs / 2);
}

std::string listed(std::vector<std::string> items) {
    const std::string last = items.back();
    items.pop_back();
    return items.empty() ? last : join(items, ", ", items.size()) + " and " + last;
}

// Such as "pinmalloc takes 30% less CPU time and 5% more peak RSS".
std::string judge(const Contender& one, const Contender& base) {
    std::vector<std::string> differences;
    bool hidden_by_noise = false;
    for (const Measure& measure : measures) {
        const double before = base.median(measure);
        const double change = one.median(measure) - before;
        if (std::abs(change) < std::max(measure.least_difference, least_share * before)) continue;
        if (!stands_out_from_noise(one.sorted(measure), base.sorted(measure))) {
            hidden_by_noise |= std::abs(change) > 5 * least_share * before;
            continue;
        }
        const double ratio = one.median(measure) / before;
        differences.emplace_back(ratio >= 2
                                     ? format_text("%.1f times the %s", ratio, measure.title).data()
                                     : format_text("%.0f%% %s %s", 100 * std::abs(ratio - 1),
                                                   change < 0 ? "less" : "more", measure.title)
                                           .data());
    }
    if (!differences.empty()) return one.name + " takes " + listed(differences);
    return one.name + " makes no difference" +
           (hidden_by_noise ? " that stands out from the noise (try more --rounds)" : "");
}

}  // namespace

std::vector<double> Contender::sorted(const Measure& measure) const {
    std::vector<double> values(runs.size());
    std::ranges::transform(runs, values.begin(), measure.member);
    std::ranges::sort(values);
    return values;
}

double Contender::median(const Measure& measure) const {
    const std::vector<double> values = sorted(measure);
    return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::string verdict(std::span<const Contender> contenders) {
    const Contender& base = contenders.front();
    std::vector<std::string> clauses;
    for (const Contender& each : contenders) {
        const std::string how = &each == &base ? "without pinmalloc" : "under " + each.name;
        if (each.mishap) {
            clauses.push_back("the command failed " + how + ", where it " + each.mishap->ending);
        } else if (&each != &base && !base.mishap && base.runs.size() >= least_runs) {
            clauses.push_back(judge(each, base));
        }
    }
    if (clauses.empty())
        return "it takes " + std::to_string(least_runs) +
               " rounds to tell a difference from noise.";
    return join(clauses, "; ", clauses.size()) + ".";
}

}  // namespace pinmalloc::tools
