// time-calls ROW [REPEATS]: prints the nanoseconds that a row takes on whichever allocator is
// preloaded. With REPEATS, it makes just so many steps, for a profiler. `time-calls --list` names
// the rows.
#include <dlfcn.h>
#include <sys/resource.h>

#include <array>
#include <cstdio>
#include <ctime>

#include "bench/heap/calls/row.h"

namespace bench {
namespace {

// Long enough to take in an allocator's rarer work, and short enough to miss most interruptions.
constexpr double batch_nanoseconds = 2e6;
constexpr size_t batches = 5;
// A step of this length is its own average, and a row of them would take seconds.
constexpr double long_step_nanoseconds = 30e6;

size_t fixed_repeats = 0;

double cpu_nanoseconds() {
    timespec own{};
    rusage children{};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own);
    getrusage(RUSAGE_CHILDREN, &children);
    const auto& [user, system] = std::pair(children.ru_utime, children.ru_stime);
    return static_cast<double>((own.tv_sec + user.tv_sec + system.tv_sec) * 1'000'000'000 +
                               (user.tv_usec + system.tv_usec) * 1000 + own.tv_nsec);
}

std::string name_of(const Row& row) {
    if (row.size == 0) return row.family;
    size_t number = row.size;
    size_t unit = 0;
    for (; number % KiB == 0; number /= KiB) ++unit;
    return row.family + "/" + std::to_string(number) + std::array{"", "K", "M", "G"}.at(unit);
}

const void* library_of(const char* function) {
    Dl_info origin{};
    dladdr(dlsym(RTLD_DEFAULT, function), &origin);
    return origin.dli_fbase;
}

}  // namespace

double time_repeats(const std::function<void(size_t)>& run) {
    const auto time_of = [&](size_t repeats) {
        const double start = cpu_nanoseconds();
        run(repeats);
        return cpu_nanoseconds() - start;
    };
    if (fixed_repeats != 0) return time_of(fixed_repeats) / static_cast<double>(fixed_repeats);

    // The first steps fault their pages in, and teach the allocator the habit.
    run(2);
    if (const double third = time_of(1); third > long_step_nanoseconds)
        return std::min(third, time_of(1));
    size_t repeats = 1;
    // It takes two long batches to stop, since one may have met an interruption.
    for (int long_ones = 0; long_ones < 2;)
        time_of(repeats) < batch_nanoseconds ? void(repeats *= 2) : void(++long_ones);
    std::array<double, batches> times{};
    for (double& time : times) time = time_of(repeats);
    std::sort(times.begin(), times.end());
    return times[batches / 2] / static_cast<double>(repeats);
}

}  // namespace bench

int main(int argc, char** argv) {
    using namespace bench;
    require(argc == 2 || argc == 3, "usage: time-calls --list | time-calls ROW [REPEATS]");
    if (argc == 3) {
        fixed_repeats = strtoull(argv[2], nullptr, 10);
        require(fixed_repeats != 0, "the repeats must be a whole number above 0");
    }
    Rows rows;
    add_block_rows(rows);
    add_process_rows(rows);
    if (strcmp(argv[1], "--list") == 0) {
        for (const Row& row : rows) puts(name_of(row).c_str());
        return 0;
    }
    const auto row = std::find_if(rows.begin(), rows.end(),
                                  [&](const Row& each) { return name_of(each) == argv[1]; });
    require(row != rows.end(), "no such row; --list names them");
    if (library_of(row->function) != library_of("malloc")) return 0;
    if (const double time = row->measure(row->size); time != no_figure) printf("%.2f\n", time);
}
