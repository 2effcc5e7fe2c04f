#include "insight/statistics/processes.h"

#include <fcntl.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/output.h"
#include "base/raw_syscall.h"
#include "base/text.h"
#include "base/units.h"

namespace pinmalloc::statistics {
namespace {

// Off the stack, since any malloc may be the one that asks.
constinit std::array<char, 4_KiB> buffer{};

// As proc(5) numbers them.
enum class Field { name = 2, parent = 4, start_time = 22 };

std::uint64_t field_of(int pid, Field wanted) {
    const char* field =
        strrchr(read_start_of(format_text("/proc/%d/stat", pid).data(), buffer).data(), ')');
    if (field == nullptr || has_prefix(field, ") Z")) return 0;
    for (int i = int(Field::name); i < int(wanted) && field != nullptr; ++i)
        field = strchr(field + 1, ' ');
    return field != nullptr ? strtoull(field, nullptr, 10) : 0;
}

// `entry` includes its null byte.
bool was_started_with(int pid, std::string_view entry) {
    const long file = kernel(SYS_openat, AT_FDCWD, format_text("/proc/%d/environ", pid).data(),
                             O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    constexpr std::size_t another_entry = SIZE_MAX;
    std::size_t matched = 0;
    while (matched != entry.size()) {
        const long length = kernel(SYS_read, file, buffer.data(), buffer.size());
        if (length <= 0) break;
        for (long i = 0; i < length && matched != entry.size(); ++i) {
            const bool goes_on = matched != another_entry && buffer[i] == entry[matched];
            matched = goes_on ? matched + 1 : buffer[i] == '\0' ? 0 : another_entry;
        }
    }
    kernel(SYS_close, file);
    return matched == entry.size();
}

}  // namespace

std::uint64_t start_time_of(int pid) { return field_of(pid, Field::start_time); }

int first_process_with(const char* variable, const char* value) {
    std::array<char, 2 * sizeof(Text)> entry;
    const std::size_t length = snprintf(entry.data(), entry.size(), "%s=%s", variable, value);
    int first = static_cast<int>(kernel(SYS_getpid));
    for (int parent = static_cast<int>(kernel(SYS_getppid));
         parent != first && was_started_with(parent, {entry.data(), length + 1});
         parent = static_cast<int>(field_of(parent, Field::parent))) {
        first = parent;
    }
    return first;
}

}  // namespace pinmalloc::statistics
