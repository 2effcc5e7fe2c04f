#include "runtime/statistics.h"

#include <fcntl.h>
#include <pinmalloc/pinmalloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cinttypes>
#include <climits>
#include <cstdio>
#include <cstring>

#include "base/tally.h"
#include "base/text.h"
#include "runtime/statistics_file.h"

namespace pinmalloc::runtime {
namespace {

struct Figure {
    const char* name;
    std::uint64_t value;
};

auto figures() {
    return std::to_array<Figure>({
        {"heap_mapped_bytes", pinmalloc_counter(PINMALLOC_MAPPED_BYTES)},
        {"heap_used_bytes", pinmalloc_counter(PINMALLOC_USED_BYTES)},
        {"retained_bytes", pinmalloc_counter(PINMALLOC_RETAINED_BYTES)},
        {"released_bytes", pinmalloc_counter(PINMALLOC_RELEASED_BYTES)},
        {"reports", pinmalloc_counter(PINMALLOC_REPORTS)},
        {"reported_bytes", pinmalloc_counter(PINMALLOC_REPORTED_BYTES)},
        {"handler_nanoseconds", process_tally.handler_nanoseconds},
        {"cache_hits", process_tally.cache_hits},
        {"cache_misses", process_tally.cache_misses},
        {"cache_evictions", process_tally.cache_evictions},
        {"cache_invalidations", process_tally.cache_invalidations},
    });
}

Text as_text(const Identity& identity) {
    const Text rank = identity.rank ? format_text(", rank %zu", *identity.rank) : Text{};
    Text text = format_text("pinmalloc: statistics of %.64s (process %d%s)\n",
                            program_invocation_short_name, identity.pid, rank.data());
    for (const auto [name, value] : figures()) {
        text = format_text("%s  %-20s %14" PRIu64 "\n", text.data(), name, value);
    }
    return text;
}

Text as_json(const Identity& identity) {
    const Text rank = identity.rank ? format_text("%zu", *identity.rank) : Text{"null"};
    Text text = format_text(R"({"pid": %d, "rank": %s)", identity.pid, rank.data());
    for (const auto [name, value] : figures()) {
        text = format_text(R"(%s, "%s": %)" PRIu64, text.data(), name, value);
    }
    return format_text("%s}\n", text.data());
}

bool write_all(int descriptor, std::string_view text) {
    while (!text.empty()) {
        const ssize_t written = TEMP_FAILURE_RETRY(write(descriptor, text.data(), text.size()));
        if (written <= 0) return false;
        text.remove_prefix(written);
    }
    return true;
}

bool is_open_as(int descriptor, const struct stat& file) {
    struct stat now {};
    return fstat(descriptor, &now) == 0 && now.st_dev == file.st_dev && now.st_ino == file.st_ino;
}

// Standard error as it was at the start. Many programs close theirs just before they exit, and some
// close every descriptor and use the numbers for their data.
class FirstStandardError {
  public:
    void remember() {
        constexpr int out_of_the_way = 200;
        if (fstat(STDERR_FILENO, &file_) != 0) return;
        copy_ = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, out_of_the_way);
    }

    bool write(const Text& text) const {
        const int descriptor = is_open_as(copy_, file_) ? copy_ : STDERR_FILENO;
        return is_open_as(descriptor, file_) && write_all(descriptor, text.data());
    }

    bool leads_to(const struct stat& file) const { return is_open_as(copy_, file); }

    // A daemon must not hold its starter's pipe open.
    void drop_copy() {
        if (copy_ >= 0 && is_open_as(copy_, file_)) close(copy_);
        copy_ = -1;
    }

  private:
    struct stat file_ {};
    int copy_ = -1;
};

constinit FirstStandardError standard_error;
constinit std::array<char, PATH_MAX> first_directory{};
constinit Identity first_process;

// stdio flushes only after us. Another thread may never give its lock up.
bool write_after_output(const Text& text) {
    if (ftrylockfile(stdout) == 0) {
        fflush(stdout);
        funlockfile(stdout);
    }
    return write_all(STDOUT_FILENO, text.data());
}

bool write_file(int directory, const Text& name, const Text& text) {
    // To replace /dev/stdout or its like would wipe out what the program has written there.
    if (struct stat old{}; fstatat(directory, name.data(), &old, 0) == 0) {
        if (is_open_as(STDOUT_FILENO, old)) return write_after_output(text);
        if (standard_error.leads_to(old) && standard_error.write(text)) return true;
        if (is_open_as(STDERR_FILENO, old)) return write_all(STDERR_FILENO, text.data());
    }
    const int file = openat(directory, name.data(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (file < 0) return false;
    const bool written = write_all(file, text.data());
    return close(file) == 0 && written;
}

bool write_file(const Text& name, const Text& text) {
    const int directory = open(first_directory.data(), O_PATH | O_CLOEXEC);
    const bool written = write_file(directory, name, text);
    if (directory >= 0) close(directory);
    return written;
}

}  // namespace

void prepare_statistics() {
    if (!settings().stats_wanted()) return;
    const KeepErrno keep_errno;
    first_process = Identity::of_this_process();
    if (getcwd(first_directory.data(), first_directory.size()) == nullptr) first_directory = {"."};
    standard_error.remember();
}

void prepare_statistics_in_child() { standard_error.drop_copy(); }

void write_statistics() {
    if (!settings().stats_wanted()) return;
    Identity identity = first_process;
    identity.pid = getpid();
    const std::string_view pattern = settings().stats_file.data();
    const std::optional<Text> name = expand_file_name(pattern, identity);
    // A forked child's figures include its parent's, and must not take their place.
    if (identity.pid != first_process.pid && name == expand_file_name(pattern, first_process))
        return;

    const StatsFormat format = settings().stats;
    const bool json = format == StatsFormat::json ||
                      (format != StatsFormat::text && has_suffix(pattern, ".json"));
    const Text text = json ? as_json(identity) : as_text(identity);
    if (!pattern.empty()) {
        if (name && write_file(*name, text)) return;
        standard_error.write(format_text("pinmalloc: cannot write statistics to %.900s: %s\n",
                                         name ? name->data() : pattern.data(),
                                         strerror(name ? errno : ENAMETOOLONG)));
    }
    standard_error.write(text);
}

}  // namespace pinmalloc::runtime
