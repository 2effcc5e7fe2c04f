// pinmalloc report: reads a job's statistics and profiles, and prints what they add up to.
#include <getopt.h>
#include <sys/stat.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <set>

#include "base/message.h"
#include "base/text.h"
#include "tools/main/commands.h"
#include "tools/main/words.h"
#include "tools/report/summary.h"

namespace pinmalloc::tools {
namespace {

class Reader {
  public:
    explicit Reader(std::vector<std::string> wrappers) : sites_(std::move(wrappers)) {}

    void read(const std::string& file) {
        // Wildcards may overlap.
        struct stat status {};
        if (stat(file.c_str(), &status) == 0 && !seen_.emplace(status.st_dev, status.st_ino).second)
            return;
        try {
            add(file, read_input(file));
        } catch (const BadInput& problem) {
            skip(file, problem.what());
        }
    }

    std::string print(std::string (*format)(const Summary&)) && {
        // A profile has its process's statistics too, which must not count twice.
        for (const Process& process : processes_) from_profiles_.erase(process.key());
        for (auto& [key, process] : from_profiles_) processes_.push_back(std::move(process));
        if (processes_.empty()) throw Error("none of these files can be read");

        Summary summary(std::move(processes_));
        summary.rankings = sites_.rank();
        summary.skipped = std::move(skipped_);
        summary.has_shortened_stacks = has_shortened_stacks_;
        return format(summary);
    }

  private:
    void add(const std::string& file, Input input) {
        for (const auto& [line, reason] : input.damaged)
            skip("the record at " + file + ":" + std::to_string(line), reason);
        if (!input.profile) {
            std::ranges::move(input.processes, std::back_inserter(processes_));
            return;
        }
        const Process& process = input.processes.front();
        sites_.add(process, std::move(*input.profile));
        has_shortened_stacks_ |= input.has_shortened_stacks;
        Process& latest = from_profiles_.try_emplace(process.key(), process).first->second;
        if (process[PINMALLOC_ELAPSED_NANOSECONDS] > latest[PINMALLOC_ELAPSED_NANOSECONDS])
            latest = process;
    }

    void skip(const std::string& what, const std::string& reason) {
        constexpr std::size_t most_warnings = 100;
        if (skipped_.size() < most_warnings)
            warn("skipping %s: %s", printable(what).c_str(), printable(reason).c_str());
        skipped_.push_back({what, reason});
    }

    std::set<std::pair<dev_t, ino_t>> seen_;
    std::vector<Process> processes_;
    std::map<Process::Key, Process> from_profiles_;
    Sites sites_;
    bool has_shortened_stacks_ = false;
    std::vector<Skipped> skipped_;
};

void write(const std::string& output, const char* page) {
    if (page == nullptr || strcmp(page, "-") == 0) {
        if (fputs(output.c_str(), stdout) < 0) throw Error("cannot write to standard output");
    } else if (!(std::ofstream(page) << output << std::flush)) {
        throw Error(std::string("cannot write ") + page + ": " + strerror(errno));
    }
}

}  // namespace

int report(Arguments arguments) {
    constexpr std::array options{option{"json", no_argument, nullptr, 'j'},
                                 option{"html", optional_argument, nullptr, 'p'},
                                 option{"look-past", required_argument, nullptr, 'w'},
                                 option{"help", no_argument, nullptr, 'h'}, option{}};
    char** const argv = arguments.data() - 1;  // getopt skips the first word, "report".
    const int argc = static_cast<int>(arguments.size()) + 1;

    auto* format = as_text;
    const char* page = nullptr;
    std::vector<std::string> files;
    std::vector<std::string> wrappers;
    while (optind < argc) {
        const std::string word = argv[optind];
        const int found = getopt_long(argc, argv, "-:h", options.data(), nullptr);
        if (found == -1) break;
        if (found == 'h') return help();
        if (found == ':') throw usage_error(word + " needs a value");
        if (found == 1 || found == 'w') {
            (found == 1 ? files : wrappers).emplace_back(optarg);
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

    Reader reader(wrappers);
    for (const std::string& file : files) reader.read(file);
    write(std::move(reader).print(format), page);
    return 0;
}

}  // namespace pinmalloc::tools
