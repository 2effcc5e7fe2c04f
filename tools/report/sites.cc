#include "tools/report/sites.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace pinmalloc::tools {

std::uint64_t Ranking::total() const {
    std::uint64_t sum = 0;
    for (const auto& [name, site] : sites) sum += site.total;
    return sum;
}

std::vector<const Site*> Ranking::heaviest(std::size_t count, double least_share) const {
    const double least = least_share * total();
    std::vector<const Site*> sorted;
    for (const auto& [name, site] : sites) {
        if (site.total >= least) sorted.push_back(&site);
    }
    std::ranges::sort(sorted, [](const Site* one, const Site* other) {
        return std::tie(other->total, one->function) < std::tie(one->total, other->function);
    });
    sorted.resize(std::min(count, sorted.size()));
    return sorted;
}

void Sites::add(const Process& process, std::vector<Stack> stacks) {
    Profile profile{label(process), process.finished, {}};
    for (Stack& stack : stacks) {
        const Frames& kept = stacks_.try_emplace(std::move(stack.frames)).first->first;
        profile.stacks.emplace_back(&kept, stack.amounts);
    }
    if (process.snapshot) {
        snapshots_[process.key()].emplace(*process.snapshot, std::move(profile));
    } else {
        profiles_.push_back(std::move(profile));
    }
}

Sites::ByStack Sites::measure(const Profile& profile, std::uint64_t Amounts::*member) {
    ByStack amounts;
    for (const auto& [frames, all] : profile.stacks) {
        if (all.*member != 0) amounts[frames] += static_cast<std::int64_t>(all.*member);
    }
    return amounts;
}

// From all profiles together, so that each rank's bytes go to the same functions.
void Sites::find_wrappers() {
    std::map<const Frames*, Amounts> totals;
    const auto add_up = [&](const Profile& profile) {
        for (const auto& [frames, amounts] : profile.stacks) {
            totals[frames].bytes += amounts.bytes;
            totals[frames].blocks += amounts.blocks;
        }
    };
    std::ranges::for_each(profiles_, add_up);
    for (const auto& [process, series] : snapshots_) add_up(series.rbegin()->second);
    std::vector<Holding> holdings;
    for (const auto& [frames, total] : totals) {
        if (total.bytes != 0) holdings.push_back({frames, total.bytes, total.blocks});
    }
    calls_.find_wrappers(holdings);
}

// Amounts may be negative. A function counts only if it has a gain from all its stacks together.
void Sites::add_to(Ranking& ranking, const std::string& label, const ByStack& amounts) {
    struct Sum {
        std::int64_t total = 0;
        std::int64_t heaviest = 0;
        const Charge* charge = nullptr;
    };
    std::map<std::string_view, Sum> by_function;
    for (const auto& [frames, amount] : amounts) {
        std::optional<Charge>& charge = stacks_[*frames];
        if (!charge) charge = calls_.charge(*frames);
        Sum& sum = by_function[charge->culprit->function];
        sum.total += amount;
        if (amount > sum.heaviest) sum.heaviest = amount, sum.charge = &*charge;
    }
    for (const auto& [function, sum] : by_function) {
        if (sum.total <= 0) continue;
        Site& site = ranking.sites[std::string(function)];
        site.total += sum.total;
        if (std::cmp_greater(sum.total, site.most)) site.most = sum.total, site.most_in = label;
        if (sum.heaviest <= site.heaviest) continue;
        site.heaviest = sum.heaviest;
        site.function = function;
        site.source = sum.charge->culprit->source;
        site.wrapper = sum.charge->wrapper != nullptr ? sum.charge->wrapper->function : "";
        site.callers.clear();
        for (const Call* caller : sum.charge->callers) site.callers.push_back(caller->function);
    }
}

std::vector<Ranking> Sites::rank() {
    if (profiles_.empty() && snapshots_.empty()) return {};
    find_wrappers();
    Ranking growth{"growth", "Grew from the first snapshot to the last", Unit::bytes};
    Ranking snapshot{"snapshot", "Live at the last snapshot", Unit::bytes};
    for (const auto& [process, series] : snapshots_) {
        const Profile& last = series.rbegin()->second;
        ByStack amounts = measure(last, &Amounts::bytes);
        add_to(snapshot, last.label, amounts);
        for (const auto& [frames, before] : measure(series.begin()->second, &Amounts::bytes))
            amounts[frames] -= before;
        add_to(growth, last.label, amounts);
    }
    Ranking peak{"peak", "Live at the peak", Unit::bytes};
    Ranking exit{"exit", "Live at exit", Unit::bytes};
    Ranking lost{"lost_registrations", "Registrations that pinmalloc's caches lost", Unit::count};
    Ranking released{"released", "Released to the kernel", Unit::bytes};
    for (const Profile& profile : profiles_) {
        add_to(peak, profile.label, measure(profile, &Amounts::bytes));
        if (profile.finished) add_to(exit, profile.label, measure(profile, &Amounts::exit_bytes));
        add_to(lost, profile.label, measure(profile, &Amounts::lost_registrations));
        add_to(released, profile.label, measure(profile, &Amounts::released_bytes));
    }
    return {growth, peak, snapshot, exit, lost, released};
}

}  // namespace pinmalloc::tools
