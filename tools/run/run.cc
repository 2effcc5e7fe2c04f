// pinmalloc run. It becomes the program, so signals and the exit status need no passing on.
#include <getopt.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "base/message.h"
#include "base/settings.h"
#include "tools/launch/heap_debuggers.h"
#include "tools/launch/preload.h"
#include "tools/launch/program.h"
#include "tools/main/commands.h"

namespace pinmalloc::tools {
namespace {

template <typename Kind>
void set_from_option(const std::string& option, const char* variable, const char* value) {
    if (*value == '\0' || !Kind::parse(value)) {
        throw usage_error(option + " takes " + Kind::accepts + ", not '" + value + "'");
    }
    setenv(variable, value, 1);
}

// A per cent sign in the home folder's name stands for itself.
std::string with_home(const std::string& path) {
    if (!path.starts_with("~/")) return path;
    std::string pattern;
    for (const char each : expand_tilde("~/")) pattern.append(each == '%' ? 2 : 1, each);
    return pattern + path.substr(2);
}

// Where the name was forgotten, the next word is an option, or a program that would be overwritten.
void set_file(const std::string& option, const char* variable, const char* value, bool is_a_word) {
    std::error_code ignored;
    if (is_a_word &&
        (has_prefix(value, "--") ||
         (std::filesystem::is_regular_file(value, ignored) && access(value, X_OK) == 0))) {
        throw usage_error(option + " needs the name of a file to write, as in " + option +
                          "=FILE, before '" + value + "'");
    }
    set_from_option<kind::Path>(option, variable, with_home(value).c_str());
}

// Keeps a format that the environment has chosen.
void turn_statistics_on() {
    if (!parse_settings(environ).stats_wanted()) setenv("PINMALLOC_STATS", "on", 1);
}

void preload_for(const char* command, const std::vector<std::string>& libraries) {
    const std::string executable = executable_behind(command);
    if (const auto debugger = heap_debugger_of(executable)) {
        warn("%s, which needs its own malloc; running it without pinmalloc", debugger->c_str());
        stop_preloading();
    } else {
        preload(libraries);
    }
    if (const auto obstacle = obstacle_to_preloading(executable)) {
        warn("%s %s, so preloading has no effect on it; link it with pinmalloc instead",
             executable.c_str(), obstacle->c_str());
    }
}

}  // namespace

int run(Arguments arguments) {
    constexpr std::array options{option{"mpi", no_argument, nullptr, 'm'},
                                 option{"verbs", no_argument, nullptr, 'v'},
                                 option{"stats", optional_argument, nullptr, 's'},
                                 option{"stats-file", required_argument, nullptr, 'f'},
                                 option{"profile", required_argument, nullptr, 'p'},
                                 option{"profile-signal", required_argument, nullptr, 'g'},
                                 option{"help", no_argument, nullptr, 'h'},
                                 option{}};
    char** const argv = arguments.data() - 1;  // getopt skips the first word, "run".
    const int argc = static_cast<int>(arguments.size()) + 1;

    bool verbs = false;
    bool names_signal = false;
    for (bool more = true; more;) {
        const std::string word = optind < argc ? argv[optind] : "";
        switch (getopt_long(argc, argv, "+:h", options.data(), nullptr)) {
            case -1: more = false; break;
            case 'h': return help();
            case 'm': setenv("PINMALLOC_MPI", "on", 1); break;
            case 'v': verbs = true; break;
            case 's':
                if (optarg == nullptr) {
                    turn_statistics_on();
                } else {
                    set_from_option<kind::Format>("--stats", "PINMALLOC_STATS", optarg);
                }
                break;
            case 'f':
                set_file("--stats-file", "PINMALLOC_STATS_FILE", optarg,
                         optarg == argv[optind - 1]);
                turn_statistics_on();
                break;
            case 'p':
                set_file("--profile", "PINMALLOC_PROFILE_FILE", optarg, optarg == argv[optind - 1]);
                break;
            case 'g':
                set_from_option<kind::Signal>("--profile-signal", "PINMALLOC_PROFILE_SIGNAL",
                                              optarg);
                names_signal = true;
                break;
            case ':': throw usage_error(word + " needs a value");
            default: throw usage_error("'" + word + "' is not an option of run");
        }
    }
    if (optind == argc) throw usage_error("run needs a program");
    char** const command = argv + optind;

    const Settings chosen = parse_settings(environ);
    // The variable may be set for good, and must not keep every program from starting.
    if (names_signal && chosen.profile_signal != 0 && !chosen.profile_wanted())
        throw usage_error("--profile-signal needs --profile=FILE");
    chosen.disable ? stop_preloading() : preload_for(command[0], libraries_for(verbs));
    execute(command);
}

}  // namespace pinmalloc::tools
