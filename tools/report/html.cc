// The report as one page that needs no other file and runs no script.
#include <algorithm>

#include "base/text.h"
#include "tools/report/summary.h"
#include "tools/report/words.h"

namespace pinmalloc::tools {
namespace {

constexpr std::size_t most_names = 20;
constexpr std::size_t most_sites = 15;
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
.sites td:first-child { width: 6rem; text-align: right; } .sites td:nth-child(2) { width: 9rem; }
small { opacity: .7; }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(19rem, 1fr)); gap: 1rem 2rem; }
figure { margin: 0; } figure svg { width: 100%; height: 6rem; border-bottom: 1px solid #888; }
.between { display: flex; justify-content: space-between; gap: 1rem; }
.sites svg { width: 100%; height: .8rem; background: #8882; }
rect { fill: var(--bar); } .odd { fill: var(--odd); color: var(--odd); }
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
        const bool dead = !std::ranges::all_of(group, &Process::finished);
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

std::string plots(const Summary& summary) {
    std::string html =
        R"(<h2>By rank</h2><p><small>The dashed line is the median. <span class="odd">&#9632;</span> )"
        R"(stands out in some figure; <span class="dead">&#9632;</span> never finished.)"
        R"(</small></p><div class="plots">)";
    for (const Spread& spread : summary.spreads) {
        if (spread.value(spread.most) == 0) continue;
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
    std::string html = "<h2>Figures</h2><table><tr><th>Figure<th>Least<th>Median<th>Most\n";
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

std::string table(const Ranking& ranking) {
    const std::uint64_t total = ranking.total();
    if (total == 0) return {};
    std::string html =
        element("h2", ranking.title + (": " + amount(total, ranking.unit)) + " in all") +
        R"(<table class="sites">)";
    for (const Site* site : ranking.heaviest(most_sites)) {
        if (site->total < total / 500) break;
        std::string detail =
            "Most in " + site->most_in + ": " + amount(site->most, ranking.unit) + ".";
        if (!site->callers.empty())
            detail += " Called by " + join(site->callers, " < ", most_names);
        html += "<tr>" + element("td", amount(site->total, ranking.unit)) +
                format_text(R"(<td><svg><rect width="%.1f%%" height="100%%"/></svg><td>)",
                            100.0 * site->total / total)
                    .data() +
                element("code", site->function) + " " + element("small", site->source) + "<br>" +
                element("small", detail) + "\n";
    }
    return html + "</table>\n";
}

}  // namespace

std::string as_html(const Summary& summary) {
    const std::vector<std::string> lines = overview(summary);
    std::string html = head + element("title", "pinmalloc: " + lines[0]) + element("h1", lines[0]);
    for (const std::string& line : std::span(lines).subspan(1)) html += element("p", line);

    std::string notes;
    for (const std::string& line : warnings(summary, most_names)) notes += element("li", line);
    for (const Advice& advice : summary.advice)
        notes += "<li>" + escaped(advice.finding) + ". Try " + element("b", advice.setting) + ".";
    if (!notes.empty()) html += "<h2>Worth a look</h2><ul>" + notes + "</ul>\n";

    for (const Ranking& ranking : summary.rankings) html += table(ranking);
    return html + plots(summary) + table(summary) + "</html>\n";
}

}  // namespace pinmalloc::tools
