// pinmalloc report: reads a job's statistics and profiles, and prints what they add up to.
#include <getopt.h>
#include <sys/stat.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <set>
#include <tuple>

#include "base/message.h"
#include "base/text.h"
#include "tools/main/commands.h"
#include "tools/report/summary.h"
#include "tools/report/words.h"

namespace pinmalloc::tools {
namespace {

class Reader {
  public:
    void read(const std::string& file) {
        // Wildcards may overlap.
        struct stat status {};
        if (stat(file.c_str(), &status) == 0 && !seen_.emplace(status.st_dev, status.st_ino).second)
            return;
        try {
            Input input = read_input(file);
            if (input.profile) sites_.add(input.processes.front(), *input.profile);
            std::vector<Process>& list = input.profile ? from_profiles_ : processes_;
            for (Process& process : input.processes) list.push_back(std::move(process));
        } catch (const BadInput& problem) {
            warn("skipping %s: %s", printable(file).c_str(), printable(problem.what()).c_str());
            skipped_.push_back({file, problem.what()});
        }
    }

    std::string print(std::string (*format)(const Summary&)) && {
        // A profile has its process's statistics too, which must not count twice.
        const auto identity = [](const Process& each) {
            return std::tuple(each.host, each.pid, each.rank);
        };
        std::set<decltype(identity({}))> known;
        for (const Process& process : processes_) known.insert(identity(process));
        for (const Process& process : from_profiles_) {
            if (!known.contains(identity(process))) processes_.push_back(process);
        }
        if (processes_.empty()) throw Error("none of these files can be read");

        Summary summary(std::move(processes_));
        if (!from_profiles_.empty()) summary.rankings = std::move(sites_.rankings);
        summary.skipped = std::move(skipped_);
        return format(summary);
    }

  private:
    std::set<std::pair<dev_t, ino_t>> seen_;
    std::vector<Process> processes_;
    std::vector<Process> from_profiles_;
    Sites sites_;
    std::vector<Skipped> skipped_;
};

}  // namespace

int report(Arguments arguments) {
    constexpr std::array options{option{"json", no_argument, nullptr, 'j'},
                                 option{"html", optional_argument, nullptr, 'p'},
                                 option{"help", no_argument, nullptr, 'h'}, option{}};
    char** const argv = arguments.data() - 1;  // getopt skips the first word, "report".
    const int argc = static_cast<int>(arguments.size()) + 1;

    auto* format = as_text;
    const char* page = nullptr;
    std::vector<const char*> files;
    while (optind < argc) {
        const std::string word = argv[optind];
        const int found = getopt_long(argc, argv, "-:h", options.data(), nullptr);
        if (found == -1) break;
        if (found == 'h') return help();
        if (found == 1) {
            files.push_back(optarg);
            continue;
        }
        if (found != 'j' && found != 'p')
            throw usage_error("'" + word + "' is not an option of report");
        if (format != as_text) throw usage_error("report takes only one of --json and --html");
        format = found == 'j' ? as_json : as_html;
        page = optarg;
        if (found == 'p' && page == nullptr && optind < argc && has_suffix(argv[optind], ".html"))
            page = argv[optind++];
    }
    files.insert(files.end(), argv + optind, argv + argc);
    if (files.empty()) throw usage_error("report needs files of statistics, or profiles");

    Reader reader;
    for (const char* file : files) reader.read(file);
    const std::string output = std::move(reader).print(format);
    if (page == nullptr || strcmp(page, "-") == 0) {
        if (fputs(output.c_str(), stdout) < 0) throw Error("cannot write to standard output");
    } else if (!(std::ofstream(page) << output << std::flush)) {
        throw Error(std::string("cannot write ") + page + ": " + strerror(errno));
    }
    return 0;
}

}  // namespace pinmalloc::tools
