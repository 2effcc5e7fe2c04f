// The report for a terminal, where it should fit on one screen.
#include <algorithm>
#include <cinttypes>
#include <sstream>

#include "base/text.h"
#include "tools/main/words.h"
#include "tools/report/summary.h"

namespace pinmalloc::tools {
namespace {

constexpr std::size_t screen_width = 100;
constexpr std::size_t most_names = 4;
constexpr std::size_t most_sites = 5;

// Wraps at spaces, and indents the later lines.
std::string paragraph(const std::string& text) {
    std::string wrapped;
    std::size_t column = 0;
    std::istringstream words(printable(text));
    for (std::string word; words >> word; column += word.size()) {
        const bool full = column + 1 + word.size() > screen_width;
        if (column != 0) {
            wrapped += full ? "\n  " : " ";
            column = full ? 2 : column + 1;
        }
        wrapped += word;
    }
    return wrapped + "\n";
}

std::string cell(const Spread& spread, const Process* process) {
    const std::string host = process->host.substr(0, process->host.find('.'));
    const std::string who =
        process->rank ? std::to_string(*process->rank) : "pid " + std::to_string(process->pid);
    return format_text("%9s %-14s", amount(spread.value(process), spread.figure->unit).c_str(),
                       printable("(" + who + (host.empty() ? "" : " " + host) + ")").c_str())
        .data();
}

std::string table(const Summary& summary) {
    std::string text = format_text("\n%-23s %9s %-14s %9s %-14s %9s\n", "", "least", "(rank host)",
                                   "median", "", "most")
                           .data();
    std::vector<std::string> zeros;
    for (const Spread& spread : summary.spreads) {
        if (spread.value(spread.most) == 0) {
            zeros.emplace_back(spread.figure->name);
            continue;
        }
        text += format_text("%-23s", spread.figure->name).data();
        for (const Process* each : {spread.least, spread.median, spread.most})
            text += " " + cell(spread, each);
        text.erase(text.find_last_not_of(' ') + 1) += "\n";
    }
    return zeros.empty() ? text : text + paragraph("0 in all: " + join(zeros, ", ", zeros.size()));
}

std::string table(const Ranking& ranking) {
    const std::uint64_t total = ranking.total();
    if (total == 0) return {};
    std::string text =
        "\n" + paragraph(ranking.title + (": " + amount(total, ranking.unit)) + " in all");
    for (const Site* site : ranking.heaviest(most_sites, real_share)) {
        std::string line = site->function + (site->source.empty() ? "" : " (" + site->source + ")");
        for (const std::string& caller : site->callers) {
            if (line.size() + caller.size() + 20 > screen_width) break;
            line += " < " + caller;
        }
        text += format_text("%10s %3.0f%%  ", amount(site->total, ranking.unit).c_str(),
                            100.0 * site->total / total)
                    .data() +
                printable(line) + "\n";
    }
    return text;
}

}  // namespace

std::string as_text(const Summary& summary) {
    std::string text;
    for (const std::string& line : overview(summary)) text += paragraph(line);
    text += table(summary);
    for (const Ranking& ranking : summary.rankings) {
        if (summary.has_real_share(ranking)) text += table(ranking);
    }

    std::string notes;
    for (const std::string& line : warnings(summary, most_names)) notes += paragraph(line);
    for (const Advice& advice : summary.advice)
        notes += paragraph("Advice: " + advice.finding + ". Try " + advice.setting + ".");
    return notes.empty() ? text : text + "\n" + notes;
}

}  // namespace pinmalloc::tools
