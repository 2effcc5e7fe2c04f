#include "tools/compare/trial.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "base/units.h"
#include "tools/launch/program.h"

namespace pinmalloc::tools {
namespace {

// A file with no name, and not a pipe, which a daemon that the command leaves would hold open.
class Scratch {
  public:
    Scratch() {
        if (!file_) throw Error(std::string("cannot make a temporary file: ") + strerror(errno));
        fcntl(descriptor(), F_SETFD, FD_CLOEXEC);
    }

    int descriptor() const { return fileno(file_.get()); }
    std::string tail() const {
        std::array<char, 2_KiB> text{};
        const off_t start = std::max<off_t>(lseek(descriptor(), 0, SEEK_END) - text.size(), 0);
        const ssize_t length = pread(descriptor(), text.data(), text.size(), start);
        return {text.data(), static_cast<std::size_t>(std::max<ssize_t>(length, 0))};
    }

  private:
    std::unique_ptr<FILE, int (*)(FILE*)> file_{tmpfile(), fclose};
};

bool rewind_input() {
    static const off_t start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    struct stat input {};
    return fstat(STDIN_FILENO, &input) == 0 && S_ISREG(input.st_mode) &&
           lseek(STDIN_FILENO, start, SEEK_SET) == start;
}

// Each page that this touches counts towards the command's figures, so it does little.
[[noreturn]] void become(Arguments command, char** environment, bool keeps_input,
                         const Scratch& errors, const Scratch& obstacle) {
    try {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
        if (!keeps_input) dup2(nothing, STDIN_FILENO);
        dup2(nothing, STDOUT_FILENO);
        dup2(errors.descriptor(), STDERR_FILENO);
        environ = environment;
        execute(command.data());
    } catch (const Error& error) {
        dprintf(obstacle.descriptor(), "%s", error.what());
        _exit(error.status);
    }
}

void add(Usage& usage, const rusage& more) {
    for (const timeval& time : {more.ru_utime, more.ru_stime})
        usage.cpu_seconds += static_cast<double>(time.tv_sec) + time.tv_usec / 1e6;
    usage.peak_rss_bytes = std::max<double>(usage.peak_rss_bytes, more.ru_maxrss * 1_KiB);
    usage.page_faults += static_cast<double>(more.ru_minflt + more.ru_majflt);
}

}  // namespace

Environment environment_after(const std::function<void()>& change) {
    const auto current = [] {
        Environment entries;
        for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry)
            entries.emplace_back(*entry);
        return entries;
    };
    const Environment before = current();
    change();
    Environment after = current();
    clearenv();
    for (const std::string& entry : before) putenv(strdup(entry.c_str()));
    return after;
}

std::variant<Usage, Mishap> run_trial(Arguments command, Environment environment) {
    std::vector<char*> entries(environment.size() + 1);
    std::ranges::transform(environment, entries.begin(),
                           [](std::string& each) { return each.data(); });
    const Scratch errors;
    const Scratch obstacle;
    const bool keeps_input = rewind_input();
    prctl(PR_SET_CHILD_SUBREAPER, 1);  // A launcher may not wait for its ranks.
    signal(SIGCHLD, SIG_DFL);          // Were it ignored, there would be nothing to wait for.
    const auto start = std::chrono::steady_clock::now();
    // Not vfork or posix_spawn: the child's peak RSS would start at all of ours.
    const pid_t child = fork();
    if (child < 0) throw Error(std::string("cannot fork: ") + strerror(errno));
    if (child == 0) become(command, entries.data(), keeps_input, errors, obstacle);

    Usage usage;
    int status = 0;
    rusage one{};
    for (pid_t ended = 0; ended != child; add(usage, one)) {
        if ((ended = wait4(-1, &status, 0, &one)) < 0)
            throw Error(std::string("cannot wait for the command: ") + strerror(errno));
    }
    usage.wall_seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    while (wait4(-1, nullptr, WNOHANG, &one) > 0) add(usage, one);

    if (const std::string reason = obstacle.tail(); !reason.empty())
        throw Error(reason, static_cast<Status>(WEXITSTATUS(status)));
    if (status == 0) return usage;
    return Mishap{WIFEXITED(status) ? "exited with status " + std::to_string(WEXITSTATUS(status))
                                    : "was killed by signal " + std::to_string(WTERMSIG(status)) +
                                          " (" + strsignal(WTERMSIG(status)) + ")",
                  errors.tail()};
}

}  // namespace pinmalloc::tools
