// The figures that call for a change, each with the setting to try.
#include <algorithm>
#include <array>

#include "base/units.h"
#include "tools/main/words.h"
#include "tools/report/summary.h"

namespace pinmalloc::tools {
namespace {

struct Rule {
    bool (*applies)(const Process&);
    const char* finding;
    const char* setting;
};

// A tenth of the lookups, and more than a program's start would explain.
bool is_frequent(const Process& process, std::uint64_t events) {
    const std::uint64_t lookups =
        process[PINMALLOC_ALL_CACHE_HITS] + process[PINMALLOC_ALL_CACHE_MISSES];
    return events >= 100 && events >= lookups / 10;
}

// Version 1 has no peak.
std::uint64_t heap_size(const Process& process) {
    return std::max(process[PINMALLOC_PEAK_USED_BYTES], process[PINMALLOC_MAPPED_BYTES]);
}

constexpr auto rules = std::to_array<Rule>({
    {[](const Process& p) {
         return is_frequent(p,
                            p[PINMALLOC_ALL_CACHE_EVICTIONS] + p[PINMALLOC_UNCACHED_OVER_BUDGET]);
     },
     "The caches of registrations were too small",
     "a higher ulimit -l, PINMALLOC_CACHE_MAX_BYTES and PINMALLOC_CACHE_MAX_COUNT"},
    {[](const Process& p) { return is_frequent(p, p[PINMALLOC_ALL_CACHE_INVALIDATIONS]); },
     "Releases often took registrations away",
     "pinmalloc run --profile=FILE, which finds the calls that did"},
    {[](const Process& p) { return is_frequent(p, p[PINMALLOC_UNCACHED_PRIVATE]); },
     "Many registrations were private or writable, and were not cached",
     "PINMALLOC_VERBS_CACHE_WRITABLE=on or PINMALLOC_VERBS_CACHE_REMOTE=on, if keys may outlive "
     "ibv_dereg_mr"},
    {[](const Process& p) { return is_frequent(p, p[PINMALLOC_UNCACHED_UNWATCHED]); },
     "Many buffers lay in memory whose releases cannot be seen, and were not cached",
     "buffers from malloc; pinmalloc doctor says what is seen"},
    {[](const Process& p) { return p[PINMALLOC_RELEASED_BYTES] / 4 > heap_size(p) + 256_MiB; },
     "The heap gave its memory back and faulted it in again, many times over",
     "a higher PINMALLOC_RETAIN_LIMIT, or MALLOC_TRIM_THRESHOLD_=-1 to keep it all"},
    {[](const Process& p) {
         return p[PINMALLOC_RETAINED_BYTES] > p[PINMALLOC_USED_BYTES] + 512_MiB;
     },
     "The heap kept much free memory", "PINMALLOC_RETAIN_LIMIT=64M, if the job is short of memory"},
    {[](const Process& p) {
         const std::uint64_t peak = p[PINMALLOC_PEAK_USED_BYTES];
         return peak != 0 && p[PINMALLOC_PEAK_RSS_BYTES] > peak + peak / 2 + 256_MiB;
     },
     "Far more was resident than the heap had in use, so look at mappings and static data too",
     "PINMALLOC_HUGE_PAGES=off and PINMALLOC_RETAIN_LIMIT=64M"},
    {[](const Process& p) {
         const std::uint64_t elapsed = p[PINMALLOC_ELAPSED_NANOSECONDS];
         return elapsed > 1'000'000'000 && p[PINMALLOC_HANDLER_NANOSECONDS] > elapsed / 10;
     },
     "Handlers took over a tenth of the time",
     "pinmalloc run --profile=FILE, which finds the calls that release"},
    {[](const Process& p) { return p.loading == "late"; },
     "pinmalloc was loaded too late to serve malloc", "pinmalloc run, which preloads it"},
    {[](const Process& p) { return p.ended_early() && p[PINMALLOC_PEAK_USED_BYTES] > 256_MiB; },
     "A large heap ended without exit, perhaps for want of memory",
     "pinmalloc run --profile=FILE, which says where it went, and PINMALLOC_RETAIN_LIMIT=64M"},
});

}  // namespace

std::vector<Advice> advise(std::span<const Process> processes) {
    std::vector<Advice> advice;
    for (const Rule& rule : rules) {
        std::vector<std::string> names;
        for (const Process& process : processes) {
            if (rule.applies(process)) names.push_back(label(process));
        }
        if (!names.empty())
            advice.push_back({rule.finding + (" (" + join(names, ", ", 1) + ")"), rule.setting});
    }
    return advice;
}

}  // namespace pinmalloc::tools
