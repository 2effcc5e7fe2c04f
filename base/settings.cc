#include "base/settings.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "base/guards.h"

namespace pinmalloc {
namespace {

template <auto member, typename Kind>
bool assign(Settings& settings, std::string_view text) {
    const auto value = Kind::parse(text);
    if (value) settings.*member = *value;
    return value.has_value();
}

template <auto member, typename Kind>
Text show(const Settings& settings) {
    return Kind::show(settings.*member);
}

template <auto member, typename Kind>
constexpr Setting row(const char* name, const char* help) {
    return {name, Kind::accepts, help, assign<member, Kind>, show<member, Kind>};
}

constexpr std::array table{
    row<&Settings::disable, kind::Boolean>(
        "PINMALLOC_DISABLE", "Leaves the program to its usual allocator, and refuses handlers."),
    row<&Settings::retain_limit, kind::Size>(
        "PINMALLOC_RETAIN_LIMIT", "The most free memory that the heap keeps from the kernel."),
    row<&Settings::huge_pages, kind::AutoOnOff>(
        "PINMALLOC_HUGE_PAGES", "Whether the heap asks for transparent huge pages."),
    row<&Settings::check, kind::Boolean>(
        "PINMALLOC_CHECK", "The checking mode, which is slower and stops at misuse of the heap."),
    row<&Settings::cache_max_bytes, kind::Size>(
        "PINMALLOC_CACHE_MAX_BYTES",
        "The most that the registration caches keep pinned, if RLIMIT_MEMLOCK allows that much."),
    row<&Settings::cache_max_count, kind::Count>("PINMALLOC_CACHE_MAX_COUNT",
                                                 "The most registrations that those caches keep."),
    row<&Settings::cache_userfaultfd, kind::AutoOnOff>(
        "PINMALLOC_CACHE_USERFAULTFD",
        "Whether the caches hear of inline system calls. With on, each hit also asks the kernel."),
    row<&Settings::verbs_cache_writable, kind::Boolean>(
        "PINMALLOC_VERBS_CACHE_WRITABLE",
        "Whether libpinmalloc-verbs caches keys for local writes, which then outlive "
        "ibv_dereg_mr."),
    row<&Settings::verbs_cache_remote, kind::Boolean>(
        "PINMALLOC_VERBS_CACHE_REMOTE",
        "Whether libpinmalloc-verbs caches remote keys as well as those."),
    row<&Settings::mpi, kind::AutoOnOff>("PINMALLOC_MPI",
                                         "Whether the MPI's own caches are told of every release. "
                                         "With on, a warning names any that is not."),
    row<&Settings::stats, kind::Format>("PINMALLOC_STATS",
                                        "Statistics. With auto, they are on if a file is named."),
    row<&Settings::stats_file, kind::Path>(
        "PINMALLOC_STATS_FILE",
        "Where statistics go, if not to standard error. %r is the MPI rank, %p the process id."),
    row<&Settings::profile_file, kind::Path>(
        "PINMALLOC_PROFILE_FILE",
        "Turns the heap profiler on, and names its file in the same way."),
    row<&Settings::profile_signal, kind::Signal>(
        "PINMALLOC_PROFILE_SIGNAL", "The signal at which the profiler writes a snapshot."),
};

}  // namespace

std::span<const Setting> setting_table() { return table; }

Settings parse_settings(const char* const* environment) {
    Settings parsed;
    // Not getenv, which a program may replace with one that allocates. As there, the first entry of
    // a name counts.
    std::array<bool, table.size()> seen{};
    for (; environment != nullptr && *environment != nullptr; ++environment) {
        const char* entry = *environment;
        if (!may_be_setting(entry)) continue;
        for (std::size_t index = 0; index < table.size(); ++index) {
            const Setting& setting = table[index];
            const std::size_t length = strlen(setting.name);
            if (strncmp(entry, setting.name, length) != 0 || entry[length] != '=') continue;
            if (!std::exchange(seen[index], true) && entry[length + 1] != '\0')
                setting.assign(parsed, entry + length + 1);
        }
    }
    return parsed;
}

const char* const* trusted_environment() {
    static constexpr const char* nothing = nullptr;
    if (environ == nullptr) return nullptr;
    const KeepErrno keep_errno;
    return getauxval(AT_SECURE) != 0 ? &nothing : environ;
}

const Settings& detail::read_settings() {
    static constexpr Settings defaults;
    static constinit Settings parsed;
    static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
    if (trusted_environment() == nullptr) return defaults;
    pthread_once(&once, [] {
        parsed = parse_settings(trusted_environment());
        settings_in_use.store(&parsed, std::memory_order_release);
    });
    return parsed;
}

}  // namespace pinmalloc
