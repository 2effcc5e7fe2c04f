#include "runtime/counters.h"

#include <cstdlib>
#include <cstring>

#include "base/output.h"
#include "base/tally.h"
#include "elf/search_order.h"
#include "report/dispatcher.h"
#include "runtime/memory_manager.h"

namespace pinmalloc::runtime {
namespace {

constinit Time start_time{};
constinit pinmalloc_loading loading{};

pinmalloc_loading find_loading() {
    if (elf::fully_static()) return PINMALLOC_LOADED_STATIC;
    if (!elf::interposes("munmap")) return PINMALLOC_LOADED_LATE;
    const char* preloaded = getenv("LD_PRELOAD");
    return preloaded != nullptr && strstr(preloaded, "libpinmalloc") != nullptr
               ? PINMALLOC_LOADED_PRELOADED
               : PINMALLOC_LOADED_LINKED;
}

// getrusage would include the peak of whatever this process was before its exec.
Bytes peak_resident_bytes() {
    constexpr std::string_view key = "\nVmHWM:";
    std::array<char, 4_KiB> status;
    const char* line = strstr(read_start_of("/proc/thread-self/status", status).data(), key.data());
    return line != nullptr ? strtoull(line + key.size(), nullptr, 10) * 1_KiB : 0;
}

}  // namespace

void start_counters() {
    start_time = now();
    loading = find_loading();
}

std::size_t counter(pinmalloc_counter_id id) {
    const Tally& tally = process_tally;
    switch (id) {
        case PINMALLOC_REPORTS: return report_counts().reports;
        case PINMALLOC_REPORTED_BYTES: return report_counts().bytes;
        case PINMALLOC_PEAK_RSS_BYTES: return peak_resident_bytes();
        case PINMALLOC_ELAPSED_NANOSECONDS: return (now() - start_time).count();
        case PINMALLOC_LOADING: return loading;
        case PINMALLOC_HANDLERS_REGISTERED: return tally.handlers_registered;
        case PINMALLOC_HANDLER_NANOSECONDS: return tally.handler_nanoseconds;
        case PINMALLOC_PEAK_PINNED_BYTES: return tally.peak_pinned_bytes;
        case PINMALLOC_REGISTER_NANOSECONDS: return tally.register_nanoseconds;
        case PINMALLOC_ALL_CACHE_HITS: return tally.cache_hits;
        case PINMALLOC_ALL_CACHE_MISSES: return tally.cache_misses;
        case PINMALLOC_ALL_CACHE_EVICTIONS: return tally.cache_evictions;
        case PINMALLOC_ALL_CACHE_INVALIDATIONS: return tally.cache_invalidations;
        case PINMALLOC_UNCACHED_UNWATCHED: return tally.uncached_unwatched;
        case PINMALLOC_UNCACHED_PRIVATE: return tally.uncached_private;
        case PINMALLOC_UNCACHED_OVER_BUDGET: return tally.uncached_over_budget;
        case PINMALLOC_UNCACHED_DURING_RELEASE: return tally.uncached_during_release;
        default: return memory_manager::counter(id);
    }
}

}  // namespace pinmalloc::runtime
