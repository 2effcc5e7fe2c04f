// Runs the workers, watches them, and gives the verdict.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <memory>
#include <thread>
#include <utility>

#include "tests/soak/level.h"
#include "tests/soak/worker.h"
#include "tests/support/process.h"

using namespace soak;
using namespace std::chrono_literals;

namespace {

using Seconds = std::chrono::duration<double>;

constexpr std::size_t worker_count = 6;
constexpr Seconds shortest_judged_run = 300s;  // In less, chance moves the means too far.
constexpr Bytes most_resident = 2048_MiB;
constexpr int exit_skipped = 77;

struct Options {
    const char* plugin;
    Seconds length;
    std::uint64_t seed;
    Seconds patience;
};

double in_mib(Bytes bytes) { return static_cast<double>(bytes) / 1_MiB; }

struct Gauge {
    const char* name;
    double (*read)(const World&);
    Level level{};
};

std::array<Gauge, 4> gauges{{
    {"RSS, MiB", [](const World&) { return in_mib(test::resident_bytes()); }},
    {"address space, MiB", [](const World&) { return in_mib(test::virtual_bytes()); }},
    {"mappings", [](const World&) { return static_cast<double>(test::mapping_count()); }},
    {"pinned, MiB",
     [](const World& world) {
         return in_mib(world.tight.pinned_bytes() + world.roomy.pinned_bytes());
     }},
}};

// Sleeps a little, and returns for how long. A spell in which the process was stopped, or the
// machine asleep, is neither soaking nor a hang, and hardly counts.
Seconds tick() {
    using Clock = std::chrono::steady_clock;
    static Clock::time_point last = Clock::now();
    std::this_thread::sleep_for(100ms);
    const Clock::time_point before = std::exchange(last, Clock::now());
    return std::min<Seconds>(last - before, 1s);
}

void print_count(const char* name, std::size_t count) { printf("%-24s%14zu\n", name, count); }

void print_counts(const World& world) {
    for (const Action& action : actions()) print_count(action.name, action.count);
    print_count("threads ended", threads_ended);
    print_count("transfers verified", Device::transfers);
    print_count("MiB verified", Device::transferred_bytes / 1_MiB);
    print_count("acquires refused", Device::refusals);
    print_count("reports", pinmalloc_counter(PINMALLOC_REPORTS));
    print_count("MiB released by the heap", pinmalloc_counter(PINMALLOC_RELEASED_BYTES) / 1_MiB);
    // A soak in which the caches did none of this has proved nothing.
    for (const auto& [name, id] : {std::pair{"cache hits", PINMALLOC_CACHE_HITS},
                                   {"cache misses", PINMALLOC_CACHE_MISSES},
                                   {"cache evictions", PINMALLOC_CACHE_EVICTIONS},
                                   {"cache invalidations", PINMALLOC_CACHE_INVALIDATIONS}}) {
        const std::size_t count = world.tight.counter(id) + world.roomy.counter(id);
        print_count(name, count);
        if (count == 0) give_up("there were no %s", name);
    }
}

void work(std::deque<Worker>& workers, std::unique_ptr<World> world,
          const std::atomic<bool>& stop) {
    std::vector<std::thread> threads;
    threads.reserve(workers.size());
    for (Worker& worker : workers) threads.emplace_back([&] { worker.run(*world, stop); });
    for (std::thread& thread : threads) thread.join();
    print_counts(*world);
    for (const SmallBlock& block : world->crowd) delete[] block.memory.data();
}

// Allocates nothing, so that it outlives a hang in the heap.
class Watchdog {
  public:
    Watchdog(const std::deque<Worker>& workers, Seconds patience)
        : workers_(workers), patience_(patience) {}

    void look(Seconds now) {
        for (std::size_t i = 0; i < worker_count; ++i) {
            const std::size_t steps = workers_[i].steps;
            if (std::exchange(steps_[i], steps) != steps) moved_[i] = now;
            if (now - moved_[i] > patience_) bark(i);
        }
        if (test::resident_bytes() > most_resident) give_up("RSS has run away");
    }

  private:
    [[noreturn]] void bark(std::size_t stuck) const {
        for (const Worker& worker : workers_) printf("a worker is at: %s\n", worker.doing.load());
        give_up("hang: no step for %.0f s at: %s", patience_.count(), workers_[stuck].doing.load());
    }

    const std::deque<Worker>& workers_;
    const Seconds patience_;
    std::array<std::size_t, worker_count> steps_{};
    std::array<Seconds, worker_count> moved_{};
};

void soak_for(const Options& options) {
    Dice dice(options.seed);
    Pattern::make_noise(dice);
    std::deque<Worker> workers;
    while (workers.size() < worker_count) workers.emplace_back(dice.below(SIZE_MAX));

    auto owner = std::make_unique<World>();
    owner->plugin = options.plugin;
    const World& world = *owner;  // It goes soon after `stop` is set.
    std::atomic<bool> stop{false};
    std::atomic<bool> done{false};
    std::thread working([&] {
        work(workers, std::move(owner), stop);
        done = true;
    });
    // The handler's munmap could hang the watchdog along with the workers.
    sigset_t timer;
    sigemptyset(&timer);
    sigaddset(&timer, SIGPROF);
    pthread_sigmask(SIG_BLOCK, &timer, nullptr);
    Watchdog watchdog(workers, options.patience);
    Seconds next_note = 60s;
    for (Seconds now = 0s; !done; now += tick()) {
        watchdog.look(now);
        stop = now >= options.length;
        if (stop) continue;
        for (Gauge& gauge : gauges) gauge.level.note(now / options.length, gauge.read(world));
        if (now < next_note) continue;
        next_note += 60s;
        printf("%4.0f s: %zu transfers", now.count(), Device::transfers.load());
        for (const Gauge& gauge : gauges) printf("; %s: %.0f", gauge.name, gauge.read(world));
        printf("\n");
    }
    working.join();
}

// Older kernels take a moment to unpin.
void require_nothing_pinned() {
    for (Seconds waited = 0s; test::pinned_bytes() != 0; waited += tick()) {
        if (waited > 10s) give_up("%zu bytes are pinned with no cache left", test::pinned_bytes());
    }
}

void judge_levels() {
    printf("means over each sixth of the run:\n");
    for (const Gauge& gauge : gauges) {
        printf("%-24s", gauge.name);
        for (std::size_t part = 0; part < Level::parts; ++part) {
            printf("%8.0f", gauge.level.mean(part));
        }
        printf("\n");
    }
    for (const Gauge& gauge : gauges) {
        if (gauge.level.mean(0) == 0) give_up("this cannot be measured here: %s", gauge.name);
        if (!gauge.level.levels_off()) give_up("this does not level off: %s", gauge.name);
    }
}

std::uint64_t number(const char* text) {
    char* end = nullptr;
    const std::uint64_t value = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end != '\0') give_up("'%s' is not a whole number", text);
    return value;
}

}  // namespace

void soak::give_up(const char* format, ...) {
    std::array<char, 512> text{};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text.data(), text.size(), format, arguments);
    va_end(arguments);
    fprintf(stderr, "soak: FAILED: %s\n", text.data());
    _exit(EXIT_FAILURE);
}

int main(int argc, char** argv) {
    if (argc != 4 && argc != 5) give_up("usage: soak PLUG-IN SECONDS SEED [SECONDS-OF-A-HANG]");
    if (const char* why = Device::why_unavailable()) {
        printf("%s\n", why);
        return exit_skipped;
    }
    const Options options{.plugin = argv[1],
                          .length = Seconds(number(argv[2])),
                          .seed = number(argv[3]),
                          .patience = Seconds(argc == 5 ? number(argv[4]) : 60)};
    setvbuf(stdout, nullptr, _IOLBF, 0);
    printf("soak: %zu workers for %s s, with seed %s\n", worker_count, argv[2], argv[3]);
    soak_for(options);
    require_nothing_pinned();
    const bool judged = options.length >= shortest_judged_run;
    if (judged) judge_levels();
    printf("soak: passed: no stale transfer, hang or crash; %s\n",
           judged ? "all levels off" : "too short to judge the levels");
}
