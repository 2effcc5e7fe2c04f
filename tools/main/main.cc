#include <cstdio>
#include <string_view>

#include "base/message.h"
#include "base/settings.h"
#include "config.h"
#include "tools/main/commands.h"

namespace pinmalloc::tools {
namespace {

constexpr const char* usage = R"(Usage: pinmalloc run [OPTION...] [--] PROGRAM [ARGUMENT...]
       pinmalloc compare [OPTION...] [--] PROGRAM [ARGUMENT...]
       pinmalloc report [OPTION...] FILE...
       pinmalloc doctor [--json]
       pinmalloc --help | --version

run      Executes PROGRAM with pinmalloc preloaded.
  --mpi              Warn of any UCX, libfabric or Open MPI that cannot be told of releases.
  --verbs            Also cache the registrations of ibv_reg_mr.
  --stats[=FORMAT]   Write statistics at exit, as text or json.
  --stats-file=FILE  Keep them in FILE, which survives a kill. %r is the MPI rank, %p the
                     process id, %h the host, %j the job.
  --profile=FILE     Keep a profile of the heap and its releases in FILE, named the same way.
  --profile-signal=SIGNAL
                     At each SIGNAL, such as USR2, write a snapshot to FILE.1, FILE.2 and so on.

compare  Runs PROGRAM with and without pinmalloc, in turns, and says what changed. Exits with 1
         if a run fails.
  --rounds=COUNT     Run it so often under each allocator (default: 5), after once to warm up.
  --with=[NAME=]LIB  Also run it with this allocator preloaded. May be repeated.
  --verbs            As for run.
  --json             Answer in JSON.

report   Merges the ranks' statistics and profiles into one screen, with advice.
  --json             Answer in JSON.
  --html[=FILE]      Write one page with plots.
  --look-past=NAME   Charge the callers of this function or library. It may have * and ?.

doctor   Proves which releases are seen, and examines this machine. Exits with 1 if a cache
         of registrations would be unsafe.
  --json             Answer in JSON.

Settings, which are environment variables:
)";

int dispatch(Arguments arguments) {
    if (arguments.empty())
        throw usage_error("a command is missing: run, compare, report or doctor");
    const std::string command = arguments.front();
    if (command == "run") return run(arguments.subspan(1));
    if (command == "compare") return compare(arguments.subspan(1));
    if (command == "report") return report(arguments.subspan(1));
    if (command == "doctor") return doctor(arguments.subspan(1));
    if (command == "--help" || command == "-h" || command == "help") return help();
    if (command != "--version" && command != "-V") {
        throw usage_error("'" + command + "' is not a command");
    }
    puts(PACKAGE_STRING " (memory manager: " MEMORY_MANAGER ")");
    return 0;
}

}  // namespace

int help() {
    fputs(usage, stdout);
    for (const Setting& setting : setting_table()) {
        printf("  %s: %s (default: %s)\n      %s\n", setting.name, setting.accepts,
               setting.show(Settings{}).data(), setting.help);
    }
    return 0;
}

}  // namespace pinmalloc::tools

int main(int argc, char** argv) {
    using namespace pinmalloc::tools;
    try {
        const int status = dispatch(Arguments(argv, argc).subspan(argc > 0 ? 1 : 0));
        if (fflush(stdout) != 0) throw Error("cannot write to standard output");
        return status;
    } catch (const Error& error) {
        pinmalloc::warn("%s", error.what());
        return error.status;
    } catch (const std::exception& error) {
        pinmalloc::warn("%s", error.what());
        return failed;
    }
}
