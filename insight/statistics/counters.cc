#include "insight/statistics/counters.h"

#include <sys/resource.h>

#include <cstdlib>
#include <cstring>

#include "base/output.h"
#include "base/raw_syscall.h"
#include "base/settings.h"
#include "base/tally.h"
#include "dispatch/dispatcher.h"
#include "elf/search_order.h"
#include "insight/statistics/host.h"

namespace pinmalloc::statistics {
namespace {

constinit Time start_time{};
constinit pinmalloc_loading loading{};
constinit Bytes peak_at_start = SIZE_MAX;
constinit Relaxed<Bytes> peak_on_huge_pages;

pinmalloc_loading find_loading() {
    if (elf::fully_static()) return PINMALLOC_LOADED_STATIC;
    if (!elf::interposes("munmap")) return PINMALLOC_LOADED_LATE;
    const char* preloaded = getenv("LD_PRELOAD");
    return preloaded != nullptr && strstr(preloaded, "libpinmalloc") != nullptr
               ? PINMALLOC_LOADED_PRELOADED
               : PINMALLOC_LOADED_LINKED;
}

Bytes peak_by_getrusage() {
    rusage usage{};
    kernel(SYS_getrusage, RUSAGE_THREAD, &usage);  // This member is the whole process's.
    return usage.ru_maxrss * 1_KiB;
}

// Of a line such as "VmHWM:  12 kB".
Bytes read_size(const char* path, std::string_view key) {
    std::array<char, 4_KiB> text;
    const char* line = strstr(read_start_of(path, text).data(), key.data());
    return line != nullptr ? strtoull(line + key.size(), nullptr, 10) * 1_KiB : 0;
}

// getrusage is far cheaper than /proc, but includes whatever this process was before its exec.
Bytes peak_resident_bytes() {
    const Bytes peak = peak_by_getrusage();
    return peak > peak_at_start ? peak : read_size("/proc/thread-self/status", "\nVmHWM:");
}

std::size_t page_faults() {
    rusage usage{};
    kernel(SYS_getrusage, RUSAGE_SELF, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

}  // namespace

void start_counters() {
    start_time = now();
    loading = find_loading();
    if (settings().counts_wanted()) peak_at_start = peak_by_getrusage();
}

// The kernel walks the page tables to answer. So it is asked only after the process has grown, and
// for a 200th of the time, unless the growth was by half.
void look_at_huge_pages() {
    constexpr Bytes smallest_huge_page = 2_MiB;
    constexpr int time_per_cost = 200;
    static constinit Bytes size_at_last_look = 0;
    static constinit Time next_look{};
    const Bytes size = peak_resident_bytes();
    const Time start = now();
    if (size < size_at_last_look + smallest_huge_page) return;
    if (start < next_look && size < size_at_last_look + size_at_last_look / 2) return;
    peak_on_huge_pages = std::max<Bytes>(
        peak_on_huge_pages, read_size("/proc/thread-self/smaps_rollup", "\nAnonHugePages:"));
    size_at_last_look = size;
    next_look = start + (now() - start) * time_per_cost;
}

std::size_t counter(pinmalloc_counter_id id) {
    const Tally& tally = process_tally;
    switch (id) {
        case PINMALLOC_REPORTS: return report_counts().reports;
        case PINMALLOC_REPORTED_BYTES: return report_counts().bytes;
        case PINMALLOC_PEAK_RSS_BYTES: return peak_resident_bytes();
        case PINMALLOC_PEAK_HUGE_PAGE_BYTES: return peak_on_huge_pages;
        case PINMALLOC_PAGE_FAULTS: return page_faults();
        case PINMALLOC_VERBS_REGISTRATIONS: return tally.verbs_registrations;
        case PINMALLOC_ELAPSED_NANOSECONDS: return (now() - start_time).count();
        case PINMALLOC_LOADING: return loading;
        case PINMALLOC_HANDLERS_REGISTERED: return tally.handlers_registered;
        case PINMALLOC_HANDLER_NANOSECONDS: return tally.handler_nanoseconds;
        case PINMALLOC_PEAK_PINNED_BYTES: return tally.pinned_bytes.peak;
        case PINMALLOC_PEAK_POOL_BYTES: return tally.pool_bytes.peak;
        case PINMALLOC_REGISTER_NANOSECONDS: return tally.register_nanoseconds;
        case PINMALLOC_ALL_CACHE_HITS: return tally.cache_hits;
        case PINMALLOC_ALL_CACHE_MISSES: return tally.cache_misses;
        case PINMALLOC_ALL_CACHE_EVICTIONS: return tally.cache_evictions;
        case PINMALLOC_ALL_CACHE_INVALIDATIONS: return tally.cache_invalidations;
        case PINMALLOC_UNCACHED_UNWATCHED: return tally.uncached_unwatched;
        case PINMALLOC_UNCACHED_PRIVATE: return tally.uncached_private;
        case PINMALLOC_UNCACHED_OVER_BUDGET: return tally.uncached_over_budget;
        case PINMALLOC_UNCACHED_DURING_RELEASE: return tally.uncached_during_release;
        default: return host.manager_counter(id);
    }
}

}  // namespace pinmalloc::statistics
