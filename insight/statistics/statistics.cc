#include "insight/statistics/statistics.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/manager.h"
#include "base/message.h"
#include "base/mutex.h"
#include "base/settings.h"
#include "dispatch/subscribers.h"
#include "insight/profile/profiler.h"
#include "insight/statistics/counters.h"
#include "insight/statistics/host.h"
#include "insight/statistics/record.h"
#include "insight/statistics/standard_error.h"
#include "malloc/core/sampling.h"

namespace pinmalloc::statistics {
namespace {

constinit Mutex mutex{LockRank::statistics};
constinit Record record;
constinit std::array<char, PATH_MAX> first_directory{};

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
        profile::write(output, {comment, claim});
    }
}

struct Product {
    const char* what;
    Text Settings::*pattern_setting;
    StatisticsFile::Writer writer;
    bool wanted = false;

    const char* pattern() const { return (settings().*pattern_setting).data(); }
    StatisticsFile& file() const;
};

constinit std::array products{Product{"statistics", &Settings::stats_file, write_statistics},
                              Product{"the profile", &Settings::profile_file, write_profile}};
constinit std::array<StatisticsFile, products.size()> files;  // All zeros, unlike those.

StatisticsFile& Product::file() const { return files[this - products.data()]; }

std::uint64_t size_of_process() {
    if (is_wrapper(record.identity.program.data())) return 0;
    return 1 + counter(memory_manager::is_bundled ? PINMALLOC_PEAK_USED_BYTES
                                                  : PINMALLOC_PEAK_RSS_BYTES);
}

// After a kill, the files lack at most this last step of the peak.
void wait_for_next_step() {
    if constexpr (memory_manager::is_bundled) {
        const bool any_file = std::ranges::any_of(
            products, [](const Product& each) { return each.wanted && *each.pattern() != '\0'; });
        const Bytes peak = heap::process_heap.peak_used();
        heap::noteworthy_peak = any_file ? peak + std::max(peak / 11, 1_MiB) : SIZE_MAX;
    }
}

// A failure may pass, as when the program has yet to make the folder. finish() tells.
void update_files() {
    wait_for_next_step();
    record.measure();
    for (const Product& product : products) {
        if (product.wanted && *product.pattern() != '\0')
            product.file().update(product.writer, size_of_process());
    }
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

}  // namespace

void start() {
    const KeepErrno keep_errno;
    start_counters();
    // Our own command must not replace the files of the job that it examines.
    if (!settings().counts_wanted() || strcmp(program_invocation_short_name, "pinmalloc") == 0)
        return;
    remember_standard_error();
    products[0].wanted = settings().stats_wanted();
    products[1].wanted = start_profiling_releases();
    record.identity = Identity::of_this_process();
    if (getcwd(first_directory.data(), first_directory.size()) == nullptr) first_directory = {"."};
    for (const Product& product : products)
        product.file().set_name(first_directory.data(),
                                expand_file_name(product.pattern(), record.identity));
    const Locked locked(mutex);
    update_files();
}

void update() {
    // A signal handler may have interrupted us. A child of vfork shares its parent's files.
    if (!held_locks.empty() || getpid() != record.identity.pid) return;
    const KeepErrno keep_errno;
    const Locked locked(mutex);
    if constexpr (memory_manager::is_bundled) {
        if (heap::process_heap.peak_used() >= heap::noteworthy_peak) update_files();
    }
}

void finish() {
    if (!settings().counts_wanted()) return;
    if (!held_locks.empty() || getpid() != record.identity.pid) return;
    const NoCancellation no_cancellation;
    const Locked locked(mutex);
    record.finished = true;
    record.measure();
    for (const Product& product : products) {
        if (!product.wanted) continue;
        if (*product.pattern() != '\0') {
            const int error = product.file().finish(product.writer, size_of_process());
            if (error == 0) continue;
            const char* name =
                *product.file().name() != '\0' ? product.file().name() : product.pattern();
            std::array<char, sizeof(Text)> line;
            Output message(first_standard_error(), line);
            message.print("pinmalloc: cannot write %s to %.900s: %s\n", product.what, name,
                          strerror(error));
            message.flush();
        }
        if (product.writer == write_statistics) write_to(first_standard_error(), write_statistics);
    }
}

// A child's figures include its parent's, and must not take their place.
void after_fork_in_child() {
    if (record.identity.pid == 0 || mutex.held()) return;
    mutex.reset();
    const Identity parent = record.identity;
    record.identity.pid = getpid();
    for (Product& product : products) {
        const std::optional<Text> name = expand_file_name(product.pattern(), record.identity);
        product.wanted &= name != expand_file_name(product.pattern(), parent);
        product.file().set_name(first_directory.data(), name);
    }
    wait_for_next_step();
}

}  // namespace pinmalloc::statistics
