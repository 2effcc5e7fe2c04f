// The PINMALLOC_* variables. One table feeds parsing, warnings, help, `doctor` and the docs.
#pragma once

#include <atomic>
#include <span>
#include <string_view>

#include "base/setting_kinds.h"
#include "base/units.h"

namespace pinmalloc {

// Each member's initialiser is its default, and settings.cc has its row.
struct Settings {
    bool disable = false;
    Bytes retain_limit = unlimited;
    Switch huge_pages = Switch::automatic;
    bool check = false;
    Bytes cache_max_bytes = unlimited;
    std::size_t cache_max_count = unlimited;
    Switch cache_userfaultfd = Switch::automatic;
    bool verbs_cache_writable = false;
    bool verbs_cache_remote = false;
    Switch mpi = Switch::automatic;
    StatsFormat stats = StatsFormat::automatic;
    Text stats_file{};
    Text profile_file{};
    int profile_signal = 0;

    bool stats_wanted() const {
        return stats == StatsFormat::automatic ? stats_file[0] != '\0' : stats != StatsFormat::off;
    }
    bool profile_wanted() const { return profile_file[0] != '\0'; }
    // A profile holds the statistics too.
    bool counts_wanted() const { return stats_wanted() || profile_wanted(); }
};

struct Setting {
    const char* name;
    const char* accepts;
    const char* help;
    bool (*assign)(Settings&, std::string_view text);  // Changes nothing if the text is bad.
    Text (*show)(const Settings&);
};

std::span<const Setting> setting_table();

// Rules out nearly every entry of the environment, of which a job has hundreds, by two letters.
inline bool may_be_setting(const char* entry) {
    return (entry[0] == 'P' || entry[0] == 'p') && (entry[1] == 'I' || entry[1] == 'i');
}

// Bad and empty values leave the default. Says nothing: see base/setting_problems.h.
Settings parse_settings(const char* const* environment);

// `environ`; but an empty one in a set-uid program, and null until libc has set it up.
const char* const* trusted_environment();

namespace detail {
inline constinit std::atomic<const Settings*> settings_in_use{nullptr};
[[gnu::cold]] const Settings& read_settings();
}  // namespace detail

// Read once, without allocating. Gives the defaults for as long as there is no environment.
inline const Settings& settings() {
    const Settings* in_use = detail::settings_in_use.load(std::memory_order_acquire);
    return in_use != nullptr ? *in_use : detail::read_settings();
}

}  // namespace pinmalloc
