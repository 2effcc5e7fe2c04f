// What the writer of statistics and `pinmalloc report` must agree on.
#pragma once

#include <pinmalloc/pinmalloc.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace pinmalloc {

// Files without a version are of version 1. A later one may add keys, but never drops or changes
// one.
inline constexpr int statistics_format_version = 3;

enum class Unit { bytes, nanoseconds, count };

struct Figure {
    const char* name;
    pinmalloc_counter_id id;
    Unit unit;
    int since_version = 2;
    bool zero_is_unknown = false;  // Where nobody counts it, it is written as null.
};

// The last is one that every version has, which shows a reader that text is not cut off.
inline constexpr auto figures = std::to_array<Figure>({
    {"peak_used_bytes", PINMALLOC_PEAK_USED_BYTES, Unit::bytes},
    {"peak_rss_bytes", PINMALLOC_PEAK_RSS_BYTES, Unit::bytes},
    {"peak_pinned_bytes", PINMALLOC_PEAK_PINNED_BYTES, Unit::bytes},
    {"peak_pool_bytes", PINMALLOC_PEAK_POOL_BYTES, Unit::bytes, 3},
    {"peak_huge_page_bytes", PINMALLOC_PEAK_HUGE_PAGE_BYTES, Unit::bytes, 3},
    {"page_faults", PINMALLOC_PAGE_FAULTS, Unit::count, 3},
    {"verbs_registrations", PINMALLOC_VERBS_REGISTRATIONS, Unit::count, 3, true},
    {"heap_mapped_bytes", PINMALLOC_MAPPED_BYTES, Unit::bytes, 1},
    {"heap_used_bytes", PINMALLOC_USED_BYTES, Unit::bytes, 1},
    {"retained_bytes", PINMALLOC_RETAINED_BYTES, Unit::bytes, 1},
    {"reused_bytes", PINMALLOC_REUSED_BYTES, Unit::bytes, 2, true},
    {"released_bytes", PINMALLOC_RELEASED_BYTES, Unit::bytes, 1},
    {"reports", PINMALLOC_REPORTS, Unit::count, 1},
    {"reported_bytes", PINMALLOC_REPORTED_BYTES, Unit::bytes, 1},
    {"elapsed_nanoseconds", PINMALLOC_ELAPSED_NANOSECONDS, Unit::nanoseconds},
    {"handler_nanoseconds", PINMALLOC_HANDLER_NANOSECONDS, Unit::nanoseconds, 1},
    {"register_nanoseconds", PINMALLOC_REGISTER_NANOSECONDS, Unit::nanoseconds},
    {"uncached_unwatched", PINMALLOC_UNCACHED_UNWATCHED, Unit::count},
    {"uncached_private", PINMALLOC_UNCACHED_PRIVATE, Unit::count},
    {"uncached_over_budget", PINMALLOC_UNCACHED_OVER_BUDGET, Unit::count},
    {"uncached_during_release", PINMALLOC_UNCACHED_DURING_RELEASE, Unit::count},
    {"cache_hits", PINMALLOC_ALL_CACHE_HITS, Unit::count, 1},
    {"cache_misses", PINMALLOC_ALL_CACHE_MISSES, Unit::count, 1},
    {"cache_evictions", PINMALLOC_ALL_CACHE_EVICTIONS, Unit::count, 1},
    {"cache_invalidations", PINMALLOC_ALL_CACHE_INVALIDATIONS, Unit::count, 1},
});

// By enum pinmalloc_loading.
inline constexpr std::array loading_names{"unknown", "linked", "preloaded", "late", "static"};

// A program that only starts others. However small those are, its figures never replace theirs.
inline bool is_wrapper(std::string_view program) {
    constexpr auto wrappers = std::to_array<std::string_view>(
        {"sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh", "env", "time", "timeout", "nice",
         "nohup", "stdbuf", "numactl", "taskset"});
    return std::ranges::count(wrappers, program) != 0;
}

}  // namespace pinmalloc
