// The parameters of glibc's malloc, set by a call or by the environment. docs/legacy.md has a
// table.
#include "compat/ptmalloc/mallopt.h"

#include <malloc.h>

#include <array>
#include <cstdlib>
#include <optional>
#include <string_view>

#include "base/attributes.h"
#include "base/message.h"
#include "base/setting_values.h"
#include "base/settings.h"
#include "base/text.h"
#include "compat/ptmalloc/perturb.h"
#include "elf/next.h"
#include "malloc/core/host.h"
#include "malloc/layers/checker.h"
#include "malloc/pages/process_heap.h"

namespace pinmalloc::ptmalloc {
namespace {

using std::string_view;

// A threshold of -1 is the greatest size, so "not set" needs another value.
constexpr Bytes not_set = heap::largest_request + 1;
constinit std::atomic<Bytes> trim_threshold{not_set};
constinit std::atomic<Bytes> mmap_threshold{not_set};
constinit std::atomic<bool> mmap_allowed{true};

// glibc unmaps a block that has a mapping of its own, whatever the trim threshold is.
void apply_thresholds() {
    using heap::Pages;
    heap::Heap::Tuning tuning;
    if (trim_threshold != not_set) tuning.kept = Pages::in(trim_threshold);
    if (mmap_allowed && tuning.kept) tuning.released_from = heap::always_mapped_by_glibc;
    if (mmap_allowed && mmap_threshold != not_set) tuning.released_from = Pages::in(mmap_threshold);
    // Whoever raises this threshold wants such blocks kept. glibc itself trims at twice as much.
    if (!tuning.kept && mmap_allowed && mmap_threshold != not_set &&
        tuning.released_from > heap::always_mapped_by_glibc)
        tuning.kept = std::min(tuning.released_from * 2, heap::Heap::everything);
    heap::process_heap.tune(tuning);
}

void set_trim_threshold(std::size_t value) {
    trim_threshold = std::min(value, heap::largest_request);
    apply_thresholds();
}

void set_mmap_threshold(std::size_t value) {
    mmap_threshold = std::min(value, heap::largest_request);
    apply_thresholds();
}

void set_mmap_max(std::size_t value) {
    mmap_allowed = static_cast<int>(value) > 0;
    apply_thresholds();
}

struct Tunable {
    string_view variable;
    string_view name;
    void (*set)(std::size_t);
};

// The checker comes first, as it must be the innermost layer.
constexpr std::array<Tunable, 5> tunables{{
    {"MALLOC_CHECK_", "glibc.malloc.check",
     [](std::size_t value) {
         if (value != 0) heap::check::start();
     }},
    {"MALLOC_PERTURB_", "glibc.malloc.perturb",
     [](std::size_t value) { set_perturb(static_cast<int>(value)); }},
    {"MALLOC_TRIM_THRESHOLD_", "glibc.malloc.trim_threshold", set_trim_threshold},
    {"MALLOC_MMAP_THRESHOLD_", "glibc.malloc.mmap_threshold", set_mmap_threshold},
    {"MALLOC_MMAP_MAX_", "glibc.malloc.mmap_max", set_mmap_max},
}};

// Empty unless `entry` is `name`, an equals sign and a value.
string_view value_in(string_view entry, string_view name) {
    if (!has_prefix(entry, name) || entry.size() == name.size() || entry[name.size()] != '=')
        return {};
    entry.remove_prefix(name.size() + 1);
    return entry;
}

string_view variable_value(string_view name) {
    for (const char* const* entry = trusted_environment(); *entry != nullptr; ++entry) {
        if (**entry != name[0]) continue;
        if (const string_view value = value_in(*entry, name); !value.empty()) return value;
    }
    return {};
}

// Of several, the last one counts.
string_view tunable_value(string_view name) {
    string_view last;
    for (string_view rest = variable_value("GLIBC_TUNABLES"); !rest.empty();) {
        const string_view entry(rest.data(), std::min(rest.find(':'), rest.size()));
        if (const string_view value = value_in(entry, name); !value.empty()) last = value;
        rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
    }
    return last;
}

// A number as C writes it, which is what glibc takes; or else a size as our own settings take it.
std::optional<std::size_t> parse(string_view text) {
    const KeepErrno keep_errno;
    char* end = nullptr;
    const std::size_t number = strtoul(text.data(), &end, 0);  // Stops at a colon, if not before.
    return end == text.data() + text.size() ? number : parse_size(text);
}

}  // namespace

void read_environment() {
    for (const Tunable& tunable : tunables) {
        const string_view tuned = tunable_value(tunable.name);
        const string_view text = tuned.empty() ? variable_value(tunable.variable) : tuned;
        if (text.empty()) continue;
        if (const auto value = parse(text)) {
            tunable.set(*value);
        } else {
            warn("%s=%.*s is no number; ignored",
                 (tuned.empty() ? tunable.variable : tunable.name).data(),
                 static_cast<int>(std::min<std::size_t>(text.size(), 80)), text.data());
        }
    }
}

}  // namespace pinmalloc::ptmalloc

extern "C" {

// Refuses what glibc refuses, which is little: not even an unknown parameter.
PINMALLOC_EXPORT int __libc_mallopt(int parameter, int value) noexcept {
    using namespace pinmalloc;
    heap::start_once();  // The call overrides the environment.
    if (auto* next = elf::next<"mallopt", int(int, int)>(); settings().disable && next != nullptr)
        return next(parameter, value);
    const auto size = static_cast<std::size_t>(value);
    switch (parameter) {
        case M_TRIM_THRESHOLD: ptmalloc::set_trim_threshold(size); break;
        case M_MMAP_THRESHOLD: ptmalloc::set_mmap_threshold(size); break;
        case M_MMAP_MAX: ptmalloc::set_mmap_max(size); break;
        case M_PERTURB: ptmalloc::set_perturb(value); break;
        case M_MXFAST: return size <= 20 * sizeof(size_t) ? 1 : 0;
        default: break;
    }
    return 1;
}

__attribute__((weak)) PINMALLOC_ALIAS(mallopt, __libc_mallopt);

}  // extern "C"
