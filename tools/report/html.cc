// The report as one page that needs no other file and runs no script.
#include <algorithm>
#include <numeric>
#include <set>

#include "base/text.h"
#include "tools/main/words.h"
#include "tools/report/summary.h"

namespace pinmalloc::tools {
namespace {

constexpr std::size_t most_names = 20;
constexpr std::size_t most_rows = 32;
constexpr std::size_t most_sites = 10;
constexpr std::size_t most_callers = 4;
constexpr std::size_t most_bars = 128;

constexpr const char* head = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --bar: #4a7fb5; --odd: #e08a1e; --dead: #d1403f; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem;
       overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; } h2 { font-size: 1.15rem; margin: 2rem 0 .5rem; } p { margin: .3rem 0; }
table { border-collapse: collapse; width: 100%; table-layout: fixed; }
th, td { text-align: left; vertical-align: top; padding: .25rem .5rem; border-bottom: 1px solid #8884; }
.sites td:first-child { width: 5rem; } .sites td:nth-child(2) { width: 2.5rem; }
.sites td:nth-child(3) { width: 12%; } .sites td:nth-child(-n+2) { text-align: right; }
.ranks th:first-child { width: 18%; } .ranks td { vertical-align: middle; }
.ranks tr > :nth-child(2), .ranks tr > :nth-child(3) { width: 6.5rem; text-align: right; }
.ranks svg { display: block; width: 100%; height: 3rem; background: #8881; }
details { margin-top: 2rem; } summary { font-size: 1.15rem; font-weight: bold; cursor: pointer; }
small { opacity: .7; }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(19rem, 1fr)); gap: 1rem 2rem; }
figure { margin: 0; } figure svg { width: 100%; height: 6rem; border-bottom: 1px solid #888; }
.between { display: flex; justify-content: space-between; gap: 1rem; }
.sites svg { width: 100%; height: .8rem; background: #8882; }
rect, path { fill: var(--bar); } .odd { fill: var(--odd); color: var(--odd); }
.dead { fill: var(--dead); color: var(--dead); }
line { stroke: currentColor; stroke-dasharray: 4 4; vector-effect: non-scaling-stroke; }
</style>
)";

// Every name from a file passes through here.
std::string escaped(const std::string& text) {
    std::string html;
    for (const char each : printable(text)) {
        const bool special = std::string_view("&<>\"'").find(each) != std::string_view::npos;
        html += special ? "&#" + std::to_string(each) + ";" : std::string(1, each);
    }
    return html;
}

std::string element(const std::string& tag, const std::string& text) {
    return "<" + tag + ">" + escaped(text) + "</" + tag + ">";
}

// One bar for each process, or for the largest of each few.
std::string bars(const Summary& summary, const Spread& spread) {
    const std::span<const Process> all = summary.processes;
    const std::size_t per_bar = (all.size() + most_bars - 1) / most_bars;
    const double width =
        100.0 / ((all.size() + per_bar - 1) / per_bar);  // NOLINT(*-integer-division)
    const auto height = [&](const Process* each) {
        return 100.0 * spread.value(each) / spread.value(spread.most);
    };
    std::string svg;
    for (std::size_t bar = 0; bar * per_bar < all.size(); ++bar) {
        const auto group =
            all.subspan(bar * per_bar, std::min(per_bar, all.size() - bar * per_bar));
        const Process* shown = &*std::ranges::max_element(
            group, {}, [&](const Process& each) { return spread.value(&each); });
        const bool odd = std::ranges::count(summary.outliers, shown, &Outlier::process) != 0;
        const bool dead = std::ranges::any_of(group, &Process::ended_early);
        svg += format_text(R"(<rect class="%s" x="%.2f" y="%.2f" width="%.2f" height="%.2f">)",
                           dead  ? "dead"
                           : odd ? "odd"
                                 : "",
                           (bar + 0.1) * width, 100 - height(shown), 0.8 * width, height(shown))
                   .data();
        svg += element("title",
                       label(*shown) + ": " + amount(spread.value(shown), spread.figure->unit)) +
               "</rect>";
    }
    const double median = 100 - height(spread.median);
    return svg + format_text(R"(<line x2="100" y1="%.2f" y2="%.2f"/>)", median, median).data();
}

// Of the chosen figures, or of all.
std::string plots(const Summary& summary, const std::set<pinmalloc_counter_id>& chosen = {}) {
    std::string html =
        R"(<p><small>The bars are in order of rank. The dashed line is the median. <span class="odd">&#9632;)"
        R"(</span> stands out in some figure; <span class="dead">&#9632;</span> never finished.)"
        R"(</small></p><div class="plots">)";
    for (const Spread& spread : summary.spreads) {
        if (spread.value(spread.most) == 0) continue;
        if (!chosen.empty() && !chosen.contains(spread.figure->id)) continue;
        html += R"(<figure><figcaption class="between">)" + element("b", spread.figure->name) +
                element("span", "up to " + amount(spread.value(spread.most), spread.figure->unit)) +
                R"(</figcaption><svg viewBox="0 0 100 100" preserveAspectRatio="none">)" +
                bars(summary, spread) + R"(</svg><div class="between">)" +
                element("small", label(summary.processes.front())) +
                element("small", label(summary.processes.back())) + "</div></figure>\n";
    }
    return html + "</div>\n";
}

std::string table(const Summary& summary) {
    std::string html = "<table><tr><th>Figure<th>Least<th>Median<th>Most\n";
    for (const Spread& spread : summary.spreads) {
        html += "<tr>" + element("td", spread.figure->name);
        for (const Process* each : {spread.least, spread.median, spread.most}) {
            html += "<td>" + amount(spread.value(each), spread.figure->unit) + " " +
                    element("small", label(*each));
        }
        html += "\n";
    }
    return html + "</table>\n";
}

// The most that the heap had in each step, against the biggest peak and the longest run.
std::string area(const Process& process, double top, double longest) {
    const double width = 100.0 * process.step_nanoseconds / longest;
    const double end = 100.0 * process[PINMALLOC_ELAPSED_NANOSECONDS] / longest;
    std::string path = "M0 100";
    for (std::size_t step = 0; step < process.used_by_step.size(); ++step) {
        path += format_text("V%.1fH%.1f", 100 - 100 * process.used_by_step[step] / top,
                            std::min((step + 1) * width, end))
                    .data();
    }
    return R"(<svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img">)" +
           element("title", "The heap of " + label(process)) + R"(<path class=")" +
           (process.ended_early() ? "dead" : "") + R"(" d=")" + path + R"(V100z"/></svg>)";
}

// All of a few, by rank. Of many, a choice, from the biggest down.
std::vector<const Process*> rows_to_show(const Summary& summary) {
    constexpr std::size_t most_of_a_kind = 4;
    std::vector<const Process*> rows(summary.processes.size());
    std::iota(rows.begin(), rows.end(), summary.processes.data());
    if (rows.size() <= most_rows) return rows;
    std::ranges::sort(rows, {}, [](const Process* each) { return std::pair(~each->size(), each); });
    std::vector<const Process*> shown;
    for (std::size_t i = 0, ended_early = 0; i < rows.size(); ++i) {
        if ((rows[i]->ended_early() && ended_early++ < most_of_a_kind) || i < most_of_a_kind ||
            i == rows.size() / 2 || i == rows.size() - 1) {
            shown.push_back(rows[i]);
        }
    }
    return shown;
}

std::string memory_by_rank(const Summary& summary) {
    const std::vector<const Process*> rows = rows_to_show(summary);
    std::uint64_t top = 1;
    std::uint64_t longest = 1;
    for (const Process* process : rows) {
        top = std::max(top, process->size());
        longest = std::max(longest, (*process)[PINMALLOC_ELAPSED_NANOSECONDS]);
    }
    std::string html = "<h2>Memory by rank</h2>";
    if (rows.size() < summary.processes.size()) {
        html += plots(summary, {PINMALLOC_PEAK_USED_BYTES, PINMALLOC_PEAK_RSS_BYTES}) +
                "<p><small>Below are the biggest, the median, the least, and some that never "
                "finished, if any.</small></p>";
    }
    html += R"(<table class="ranks"><tr><th><th>Peak heap<th>Peak RSS<th><div class="between">)"
            "Heap in use over time" +
            element("small", "0 to " + amount(top, Unit::bytes) + ", over " +
                                 amount(longest, Unit::nanoseconds)) +
            "</div>\n";
    for (const Process* process : rows) {
        html += "<tr><td>" + escaped(label(*process)) +
                (process->ended_early() ? R"(<br><small class="dead">never finished</small>)" : "");
        for (const auto id : {PINMALLOC_PEAK_USED_BYTES, PINMALLOC_PEAK_RSS_BYTES})
            html +=
                "<td>" + (process->values.contains(id) ? amount((*process)[id], Unit::bytes) : "");
        html += "<td>" + (process->used_by_step.empty() ? element("small", "not in this file")
                                                        : area(*process, top, longest));
        html += "\n";
    }
    return html + "</table>\n";
}

std::string table(const Ranking& ranking) {
    const std::uint64_t total = ranking.total();
    if (total == 0) return {};
    std::string html =
        element("h2", ranking.title + (": " + amount(total, ranking.unit)) + " in all") +
        R"(<table class="sites">)";
    const auto start_row = [&](std::uint64_t share) {
        const double percent = 100.0 * share / total;
        return "<tr>" + element("td", amount(share, ranking.unit)) +
               format_text(R"(<td>%.0f%%<td><svg><rect width="%.1f%%" height="100%%"/></svg><td>)",
                           percent, percent)
                   .data();
    };
    const std::vector<const Site*> shown = ranking.heaviest(most_sites, real_share);
    std::uint64_t rest = total;
    for (const Site* site : shown) {
        std::string detail;
        if (!site->callers.empty())
            detail += "Called by " + join(site->callers, " < ", most_callers) + ". ";
        if (!site->wrapper.empty()) detail += "Through " + site->wrapper + ". ";
        if (site->most != site->total)
            detail += "Most in " + site->most_in + ": " + amount(site->most, ranking.unit) + ".";
        html += start_row(site->total) + element("code", site->function) + " " +
                element("small", site->source) + "<br>" + element("small", detail) + "\n";
        rest -= site->total;
    }
    if (const std::size_t others = ranking.sites.size() - shown.size())
        html += start_row(rest) + count_of(others, "smaller one", "smaller ones");
    return html + "</table>\n";
}

}  // namespace

std::string as_html(const Summary& summary) {
    const std::vector<std::string> lines = overview(summary);
    std::string html = head + element("title", "pinmalloc: " + lines[0]) + element("h1", lines[0]);
    for (const std::string& line : std::span(lines).subspan(1)) html += element("p", line);
    html += memory_by_rank(summary);
    for (const Ranking& ranking : summary.rankings) {
        if (summary.has_real_share(ranking)) html += table(ranking);
    }

    std::string notes;
    for (const std::string& line : warnings(summary, most_names)) notes += element("li", line);
    for (const Advice& advice : summary.advice)
        notes += "<li>" + escaped(advice.finding) + ". Try " + element("b", advice.setting) + ".";
    if (!notes.empty()) html += "<h2>Worth a look</h2><ul>" + notes + "</ul>\n";

    html += "<details><summary>Every figure</summary>" + table(summary);
    if (summary.processes.size() > 1) html += plots(summary);
    return html + "</details></html>\n";
}

}  // namespace pinmalloc::tools
