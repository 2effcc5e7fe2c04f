#include "tools/doctor/stacks.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <sstream>

#include "runtime/private_table.h"

namespace pinmalloc::tools {
namespace {

constexpr std::string_view complaint = "pinmalloc: ";
constexpr std::string_view result = "fed: ";

[[noreturn]] void load_and_feed(const PrivateTable& library, int output) {
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    alarm(20);
    for (const char* name : {"libucs.so.0", "libfabric.so.1"}) dlopen(name, RTLD_LAZY);
    if (dlopen("libopen-pal.so.80", RTLD_LAZY) == nullptr) dlopen("libopen-pal.so.40", RTLD_LAZY);
    dprintf(output, "\n%s%s\n", result.data(), library.review_stacks().data());
    _exit(0);
}

// In a child, since their constructors patch libc, install signal handlers and print.
std::string output_of_feeding(const PrivateTable& library) {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0) return "";
    const pid_t child = fork();
    if (child == 0) load_and_feed(library, ends[1]);
    close(ends[1]);
    std::string output;
    std::array<char, 256> piece{};
    for (ssize_t size = 0; (size = read(ends[0], piece.data(), piece.size())) > 0;) {
        output.append(piece.data(), size);
    }
    close(ends[0]);
    if (child > 0) waitpid(child, nullptr, 0);
    return output;
}

}  // namespace

Section examine_stacks() {
    if (settings().mpi == Switch::off)
        return {"mpi", {{"stacks", "none is fed, by PINMALLOC_MPI"}}};
    const auto* library =
        static_cast<const PrivateTable*>(dlsym(RTLD_DEFAULT, PINMALLOC_PRIVATE_TABLE));
    std::istringstream output(library != nullptr ? output_of_feeding(*library) : "");
    Section section{"mpi",
                    {{"stacks", "the installed stacks could not be tried", Verdict::warning,
                      "run a job with --stats, and look at fed_stacks"}}};
    for (std::string line; std::getline(output, line);) {
        if (line == result) {
            section.findings[0] = {"stacks", "no stack to feed is on the library path"};
        } else if (line.starts_with(result)) {
            section.findings[0] = {"stacks", "feeds " + line.substr(result.size())};
        } else if (line.starts_with(complaint)) {
            section.findings.push_back({"not fed", line.substr(complaint.size()), Verdict::warning,
                                        "see docs/mpi.md for what each stack needs"});
        }
    }
    return section;
}

}  // namespace pinmalloc::tools
