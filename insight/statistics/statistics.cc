#include "insight/statistics/statistics.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/manager.h"
#include "base/message.h"
#include "base/mutex.h"
#include "base/settings.h"
#include "dispatch/subscribers.h"
#include "insight/profile/profiler.h"
#include "insight/statistics/counters.h"
#include "insight/statistics/host.h"
#include "insight/statistics/processes.h"
#include "insight/statistics/record.h"
#include "insight/statistics/request_signal.h"
#include "insight/statistics/standard_error.h"
#include "malloc/core/sampling.h"

namespace pinmalloc::statistics {
namespace {

constinit Mutex mutex{LockRank::statistics};
constinit Record record;
constinit std::array<char, PATH_MAX> first_directory{};
constinit Time start_time{};
// The heap's slow paths compare with these, and take the lock only once one is reached.
constinit Relaxed<Time> next_look;
constinit Relaxed<Bytes> next_peak{SIZE_MAX};

void write_statistics(Output& output, const Claim* claim) {
    const StatsFormat format = settings().stats;
    const bool json_name = has_suffix(settings().stats_file.data(), ".json");
    record.write(output, claim,
                 format == StatsFormat::json || (format != StatsFormat::text && json_name));
}

void write_profile(Output& output, const Claim* claim) {
    if constexpr (memory_manager::is_bundled) {
        const auto comment = [](Output& out, const void* its_claim) {
            record.write(out, static_cast<const Claim*>(its_claim), true);
        };
        profile::write(output, {comment, claim},
                       record.snapshot != 0 ? profile::Moment::now : profile::Moment::peak);
    }
}

struct Product {
    const char* what;
    const char* variable;
    Text Settings::*pattern_setting;
    StatisticsFile::Writer writer;
    bool wanted = false;

    const char* pattern() const { return (settings().*pattern_setting).data(); }
    bool has_file() const { return wanted && *pattern() != '\0'; }
    StatisticsFile& file() const;
};

constinit std::array products{
    Product{"statistics", "PINMALLOC_STATS_FILE", &Settings::stats_file, write_statistics},
    Product{"the profile", "PINMALLOC_PROFILE_FILE", &Settings::profile_file, write_profile}};
constinit std::array<StatisticsFile, products.size()> files;  // All zeros, unlike those.
constinit Product& the_statistics = products[0];
constinit Product& the_profile = products[1];

StatisticsFile& Product::file() const { return files[this - products.data()]; }

std::uint64_t size_of_process() {
    if (is_wrapper(record.identity.program.data())) return 0;
    return 1 + counter(memory_manager::is_bundled ? PINMALLOC_PEAK_USED_BYTES
                                                  : PINMALLOC_PEAK_RSS_BYTES);
}

// After a kill, the files lack at most this last step of the peak.
void wait_for_next_peak() {
    if constexpr (memory_manager::is_bundled) {
        const Bytes peak = heap::process_heap.peak_used();
        const bool any_file = std::ranges::any_of(products, &Product::has_file);
        next_peak = any_file ? peak + std::max(peak / 11, 1_MiB) : SIZE_MAX;
        heap::observed = std::ranges::any_of(products, &Product::wanted);
    }
}

// Returns whether the run has doubled in length since this last said so.
bool look() {
    look_at_huge_pages();
    const bool doubled =
        record.timeline.look(now(CLOCK_MONOTONIC_COARSE) - start_time,
                             counter(PINMALLOC_USED_BYTES), counter(PINMALLOC_PEAK_USED_BYTES));
    next_look = start_time + record.timeline.next_look();
    return doubled;
}

// A failure may pass, as when the program has yet to make the folder. finish() tells.
void update_files() {
    wait_for_next_peak();
    record.measure();
    for (const Product& product : products) {
        if (product.has_file()) product.file().update(product.writer, size_of_process());
    }
}

// A signal handler may have interrupted us. A child of vfork shares its parent's files.
bool may_write() { return held_locks.empty() && getpid() == record.identity.pid; }

void complain(const char* what, const char* name, const char* reason) {
    std::array<char, sizeof(Text)> line;
    Output message(first_standard_error(), line);
    message.print("pinmalloc: cannot write %s to %.900s: %s\n", what, name, reason);
    message.flush();
}

void write_snapshot_on_signal() {
    // strerror may allocate.
    if (const Failure failure = write_snapshot(nullptr); failure && failure.code != ENOTSUP)
        complain("a snapshot", format_text("%.900s.N", the_profile.pattern()).data(),
                 format_text("error %d", failure.code).data());
}

// Returns whether there is a profile.
bool start_profiling_releases() {
    if (!settings().profile_wanted()) return false;
    if constexpr (memory_manager::is_bundled) {
        if (heap::is_sampling()) {
            const auto nothing = [](void*, std::size_t, void*) {};
            Failure failure = host.start_watching();
            if (!failure) failure = subscribe({nothing, profile::after_release});
            if (failure) warn("the profile will lack releases: %s", failure.reason);
            return true;
        }
    }
    warn("there is no profile, since pinmalloc's own heap does not serve malloc");
    return false;
}

void start_taking_requests() {
    const int number = settings().profile_signal;
    if (number == 0) return;
    if (!settings().profile_wanted()) {
        warn("PINMALLOC_PROFILE_SIGNAL needs PINMALLOC_PROFILE_FILE");
    } else if (!act_on_signal(number, write_snapshot_on_signal)) {
        warn("signal %d has a handler already, and will write no profile", number);
    }
}

Identity find_identity() {
    Identity identity = Identity::of_this_process();
    for (const Product& product : products) {
        if (identity.rank || strstr(product.pattern(), "%r") == nullptr) continue;
        identity.first_pid = first_process_with(product.variable, product.pattern());
        break;
    }
    return identity;
}

void finish(int /*status*/, void* /*unused*/) {
    if (!may_write()) return;
    const NoCancellation no_cancellation;
    const Locked locked(mutex);
    record.finished = true;
    look();
    record.measure();
    for (const Product& product : products) {
        if (product.has_file()) {
            const int error = product.file().finish(product.writer, size_of_process());
            if (error == 0) continue;
            const char* name = product.file().name();
            complain(product.what, *name != '\0' ? name : product.pattern(), strerror(error));
        }
        if (&product == &the_statistics && product.wanted)
            write_to(first_standard_error(), write_statistics);
    }
}

}  // namespace

void start() {
    const KeepErrno keep_errno;
    start_counters();
    if (!settings().counts_wanted() && settings().profile_signal == 0) return;
    // Our own command must not replace the files of the job that it examines.
    if (strcmp(program_invocation_short_name, "pinmalloc") == 0) return;
    start_taking_requests();
    if (!settings().counts_wanted()) return;
    remember_standard_error();
    the_statistics.wanted = settings().stats_wanted();
    the_profile.wanted = start_profiling_releases();
    if (getcwd(first_directory.data(), first_directory.size()) == nullptr) first_directory = {"."};
    const Identity identity = find_identity();
    const Locked locked(mutex);
    record.identity = identity;
    for (const Product& product : products)
        product.file().set_name(first_directory.data(),
                                expand_file_name(product.pattern(), record.identity));
    start_time = now(CLOCK_MONOTONIC_COARSE);
    look();
    update_files();
}

void observe() {
    if constexpr (memory_manager::is_bundled) {
        const auto peak_rose = [] { return heap::process_heap.peak_used() >= next_peak; };
        const auto is_due = [&] {
            return peak_rose() || now(CLOCK_MONOTONIC_COARSE) >= Time(next_look);
        };
        if (!is_due() || !may_write()) return;
        const KeepErrno keep_errno;
        const Locked locked(mutex);
        if (is_due() && (look() || peak_rose())) update_files();
    }
}

Failure write_snapshot(const char* pattern) {
    static constinit StatisticsFile file;
    static constinit unsigned snapshots = 0;
    if (!held_locks.empty()) return {EDEADLK, "a signal handler has interrupted pinmalloc"};
    if (!may_write() || !(pattern != nullptr ? heap::is_sampling() : the_profile.wanted))
        return {ENOTSUP, "this process keeps no profile; see PINMALLOC_PROFILE_FILE"};
    const NoCancellation no_cancellation;
    const Locked locked(mutex);
    record.snapshot = ++snapshots;
    const Text numbered = format_text("%.1000s.%u", the_profile.pattern(), snapshots);
    file.set_name(
        first_directory.data(),
        expand_file_name(pattern != nullptr ? pattern : numbered.data(), record.identity));
    const bool doubled = look();
    record.measure();
    const int error = file.finish(write_profile, size_of_process());
    record.snapshot = 0;
    if (doubled) update_files();
    return error != 0 ? Failure{error, "the snapshot's file cannot be written"} : Failure{};
}

// exit() runs the loader's destructors as one of its functions, and then any that were added
// meanwhile. A late copy may have a libc of its own, whose exit() never runs.
void finish_after_destructors() {
    if (!settings().counts_wanted()) return;
    if (counter(PINMALLOC_LOADING) == PINMALLOC_LOADED_LATE || on_exit(finish, nullptr) != 0)
        finish(0, nullptr);
}

// A child's figures include its parent's, and must not take their place.
void after_fork_in_child() {
    if (record.identity.pid == 0 || mutex.held()) return;
    mutex.reset();
    const Identity parent = record.identity;
    record.identity.pid = getpid();
    record.snapshot = 0;
    for (Product& product : products) {
        const std::optional<Text> name = expand_file_name(product.pattern(), record.identity);
        product.wanted &= name != expand_file_name(product.pattern(), parent);
        product.file().set_name(first_directory.data(), name);
    }
    wait_for_next_peak();
}

}  // namespace pinmalloc::statistics
