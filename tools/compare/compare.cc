// pinmalloc compare: runs a command with and without pinmalloc, in turns, and says what changed.
#include <dlfcn.h>
#include <getopt.h>
#include <gnu/lib-names.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <utility>

#include "base/message.h"
#include "base/setting_values.h"
#include "base/text.h"
#include "tools/compare/verdict.h"
#include "tools/launch/heap_debuggers.h"
#include "tools/launch/preload.h"
#include "tools/launch/program.h"
#include "tools/main/words.h"

namespace pinmalloc::tools {
namespace {

// With this, the command only tells by its status whether a preloaded library has replaced malloc.
constexpr const char* probe_option = "--probe";
constexpr std::size_t most_rounds = 1000;

// Not by asking libc for its own: under pinmalloc, it answers with pinmalloc's.
bool malloc_is_replaced() {
    Dl_info origin{};
    return dladdr(dlsym(RTLD_DEFAULT, "malloc"), &origin) != 0 &&
           std::filesystem::path(origin.dli_fname).filename() != LIBC_SO;
}

// The setting is for a program that links pinmalloc, or a script that calls `pinmalloc run`.
void do_without_pinmalloc() {
    stop_preloading();
    setenv("PINMALLOC_DISABLE", "on", 1);
}

// From NAME=LIBRARY, or from LIBRARY alone.
Contender other_allocator(const std::string& argument) {
    const std::size_t equals = argument.find('=');
    const bool is_named = equals != std::string::npos && argument.find('/') > equals;
    std::string library = is_named ? argument.substr(equals + 1) : argument;
    std::string name =
        is_named ? argument.substr(0, equals) : std::filesystem::path(library).filename().string();
    if (!is_named) name = name.substr(0, name.find(".so")).substr(name.starts_with("lib") ? 3 : 0);
    if (name.empty() || library.empty())
        throw usage_error("--with takes LIBRARY or NAME=LIBRARY, not '" + argument + "'");
    library = expand_tilde(library);
    // The command may change its directory.
    if (library.find('/') != std::string::npos || access(library.c_str(), F_OK) == 0)
        library = std::filesystem::absolute(library);
    if (library.find_first_of(" :") != std::string::npos)
        throw Error("the loader cannot preload " + library + ", whose name has a space or a colon");

    // The loader would only warn, and the figures would be those of the usual allocator.
    std::string self = own_path();
    std::array<const char*, 4> probe{self.c_str(), "compare", probe_option, nullptr};
    const auto outcome =
        run_trial({const_cast<char**>(probe.data()), 3},
                  environment_after([&] { setenv("LD_PRELOAD", library.c_str(), 1); }));
    if (const Mishap* mishap = std::get_if<Mishap>(&outcome)) {
        const std::string said = mishap->last_words.substr(0, mishap->last_words.find('\n'));
        throw Error(library + " does not replace malloc when it is preloaded" +
                    (said.empty() ? "" : ": " + printable(said)));
    }
    // It may be another build of pinmalloc, which must then stay on.
    const bool is_ours = library.find("libpinmalloc") != std::string::npos;
    return {name, environment_after([&] {
                is_ours ? stop_preloading() : do_without_pinmalloc();
                preload_file(library);
            })};
}

std::vector<Contender> gather_contenders(bool verbs, std::span<const std::string> others) {
    const auto use_pinmalloc = [&] {
        stop_preloading();
        preload(libraries_for(verbs));
    };
    unsetenv("PINMALLOC_DISABLE");
    std::vector<Contender> contenders{{"without", environment_after(do_without_pinmalloc)},
                                      {"pinmalloc", environment_after(use_pinmalloc)}};
    for (const std::string& other : others) {
        const std::string& name = contenders.emplace_back(other_allocator(other)).name;
        if (std::ranges::count(contenders, name, &Contender::name) > 1)
            throw usage_error("two allocators are called " + name + "; use --with=NAME=LIBRARY");
    }
    return contenders;
}

void warn_of_obstacles(const char* program) {
    const std::string executable = executable_behind(program);
    if (const auto debugger = heap_debugger_of(executable))
        throw Error(*debugger + ", which needs its own malloc; there is nothing to compare");
    if (const auto obstacle = obstacle_to_preloading(executable))
        warn("%s %s, so preloading has no effect on it", executable.c_str(), obstacle->c_str());
    if (struct stat input{}; fstat(STDIN_FILENO, &input) == 0 && S_ISFIFO(input.st_mode))
        warn("a pipe cannot be read twice, so the command gets no input; a file would do");
}

void run_once(Contender& contender, Arguments command) {
    if (contender.mishap) return;
    const auto outcome = run_trial(command, contender.environment);
    if (const Usage* usage = std::get_if<Usage>(&outcome)) return contender.runs.push_back(*usage);
    contender.mishap = std::get<Mishap>(outcome);
}

// Each round starts with the next contender, so that none always runs after the same one.
void run_rounds(std::span<Contender> contenders, Arguments command, std::size_t rounds) {
    const auto show_progress = [shown = isatty(STDERR_FILENO) != 0](const std::string& line) {
        if (shown) fprintf(stderr, "\r\033[K%s", line.c_str());
    };
    // This one reads the command's files into memory, and does not count.
    show_progress("warming up");
    run_once(contenders.front(), command);
    contenders.front().runs.clear();
    for (std::size_t round = 0; round < rounds; ++round) {
        show_progress("round " + std::to_string(round + 1) + " of " + std::to_string(rounds));
        for (std::size_t turn = 0; turn < contenders.size(); ++turn)
            run_once(contenders[(round + turn) % contenders.size()], command);
        const auto works = [](const Contender& each) { return !each.mishap; };
        if (std::ranges::count_if(contenders, works) < 2) break;
    }
    show_progress("");
}

std::string shown(double value, Unit unit) {
    return amount(static_cast<std::uint64_t>(unit == Unit::nanoseconds ? value * 1e9 : value),
                  unit);
}

void print_text(std::span<const Contender> contenders) {
    printf("%-26s %10s  %-22s %s\n", "", "median", "least to most", "ratio");
    for (const Measure& measure : measures) {
        const Contender& base = contenders.front();
        const char* title = measure.title;
        for (const Contender& each : contenders) {
            printf("%-12s %-13s ", std::exchange(title, ""), printable(each.name).c_str());
            if (each.mishap) {
                printf("%10s\n", "failed");
                continue;
            }
            const std::vector<double> values = each.sorted(measure);
            const std::string range =
                shown(values.front(), measure.unit) + " to " + shown(values.back(), measure.unit);
            printf("%10s  ", shown(each.median(measure), measure.unit).c_str());
            if (&each == &base || base.mishap || base.median(measure) == 0) {
                puts(range.c_str());
            } else {
                printf("%-22s %.2f\n", range.c_str(), each.median(measure) / base.median(measure));
            }
        }
    }
    for (const Contender& each : contenders) {
        if (!each.mishap || each.mishap->last_words.empty()) continue;
        printf("\nThe end of standard error in the failed run (%s):\n",
               printable(each.name).c_str());
        std::istringstream lines(each.mishap->last_words);
        for (std::string line; getline(lines, line);) printf("  %s\n", printable(line).c_str());
    }
    printf("\nVerdict: %s\n", printable(verdict(contenders)).c_str());
}

std::string as_json(const Contender& contender) {
    std::string json = "\n  {\"name\": " + json_string(contender.name) + ", \"failure\": ";
    if (const auto& mishap = contender.mishap)
        return json + json_string(mishap->ending) +
               ", \"stderr\": " + json_string(mishap->last_words) + "}";
    json += "null";
    for (const Measure& measure : measures) {
        const auto number = [](double value) {
            return std::string(format_text("%.12g", value).data());
        };
        const std::vector<double> values = contender.sorted(measure);
        std::vector<std::string> runs;
        runs.reserve(values.size());
        for (const Usage& run : contender.runs) runs.push_back(number(run.*measure.member));
        json += ",\n   " + json_string(measure.key) +
                ": {\"median\": " + number(contender.median(measure)) +
                ", \"least\": " + number(values.front()) + ", \"most\": " + number(values.back()) +
                ", \"runs\": [" + join(runs, ", ", runs.size()) + "]}";
    }
    return json + "}";
}

void print_json(std::span<const Contender> contenders, Arguments command) {
    std::vector<std::string> words(command.size());
    std::ranges::transform(command, words.begin(), json_string);
    std::vector<std::string> allocators(contenders.size());
    std::ranges::transform(contenders, allocators.begin(), as_json);
    printf("{\"command\": [%s],\n \"verdict\": %s,\n \"allocators\": [%s]}\n",
           join(words, ", ", words.size()).c_str(), json_string(verdict(contenders)).c_str(),
           join(allocators, ",", allocators.size()).c_str());
}

std::size_t parse_rounds(const std::string& text) {
    const std::size_t rounds = parse_count(text).value_or(0);
    if (rounds >= 1 && rounds <= most_rounds) return rounds;
    throw usage_error("--rounds takes a number from 1 to " + std::to_string(most_rounds) +
                      ", not '" + text + "'");
}

}  // namespace

int compare(Arguments arguments) {
    if (arguments.size() == 1 && std::string_view(arguments[0]) == probe_option)
        return malloc_is_replaced() ? 0 : 1;
    constexpr std::array options{option{"rounds", required_argument, nullptr, 'r'},
                                 option{"with", required_argument, nullptr, 'w'},
                                 option{"verbs", no_argument, nullptr, 'v'},
                                 option{"json", no_argument, nullptr, 'j'},
                                 option{"help", no_argument, nullptr, 'h'},
                                 option{}};
    char** const argv = arguments.data() - 1;  // getopt skips the first word, "compare".
    const int argc = static_cast<int>(arguments.size()) + 1;

    std::size_t rounds = 5;
    bool json = false;
    bool verbs = false;
    std::vector<std::string> others;
    for (bool more = true; more;) {
        const std::string word = optind < argc ? argv[optind] : "";
        switch (getopt_long(argc, argv, "+:h", options.data(), nullptr)) {
            case -1: more = false; break;
            case 'h': return help();
            case 'r': rounds = parse_rounds(optarg); break;
            case 'w': others.emplace_back(optarg); break;
            case 'v': verbs = true; break;
            case 'j': json = true; break;
            case ':': throw usage_error(word + " needs a value");
            default: throw usage_error("'" + word + "' is not an option of compare");
        }
    }
    if (optind == argc) throw usage_error("compare needs a command");
    const Arguments command(argv + optind, argv + argc);
    std::vector<Contender> contenders = gather_contenders(verbs, others);
    warn_of_obstacles(command[0]);
    run_rounds(contenders, command, rounds);
    json ? print_json(contenders, command) : print_text(contenders);
    return std::ranges::any_of(contenders, [](const Contender& each) { return bool(each.mishap); })
               ? 1
               : 0;
}

}  // namespace pinmalloc::tools
