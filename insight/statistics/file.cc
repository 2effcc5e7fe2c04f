#include "insight/statistics/file.h"

#include <fcntl.h>

#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <utility>

#include "base/raw_syscall.h"
#include "insight/statistics/processes.h"
#include "insight/statistics/standard_error.h"

namespace pinmalloc::statistics {
namespace {

#define CLAIM_FORMAT "run of %d since %" PRIu64 ", process %d of %" PRIu64

// Off the stack, since any malloc may be the one that writes.
constinit std::array<char, 32_KiB> buffer{};
constinit std::array<char, PATH_MAX> temporary{};

// Nearly always this process is meant, whose answer does not change.
std::uint64_t start_of(int pid) {
    static constinit int known_pid = 0;
    static constinit std::uint64_t known_start = 0;
    if (pid != kernel(SYS_getpid)) return start_time_of(pid);
    if (pid != std::exchange(known_pid, pid) || known_start == 0) known_start = start_time_of(pid);
    return known_start;
}

std::optional<Claim> claim_of_this_run(const char* path) {
    const char* text =
        strstr(read_start_of(path, std::span(buffer).first(1_KiB)).data(), "\"run of ");
    Claim claim;
    // NOLINTNEXTLINE(cert-err34-c): a wrong number matches no process.
    if (text == nullptr || sscanf(text + 1, CLAIM_FORMAT, &claim.first_pid, &claim.first_start,
                                  &claim.pid, &claim.size) != 4) {
        return std::nullopt;
    }
    if (claim.first_start == 0 || claim.first_start != start_of(claim.first_pid))
        return std::nullopt;
    return claim;
}

int error_of(long result) { return result < 0 ? static_cast<int>(-result) : 0; }

int write_file(const char* path, int flags, unsigned mode, StatisticsFile::Writer writer,
               const Claim* claim) {
    const long file =
        kernel(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC | flags, mode);
    if (file < 0) return error_of(file);
    const int error = write_to(static_cast<int>(file), writer, claim);
    const int late_error = error_of(kernel(SYS_close, file));
    return error != 0 ? error : late_error;
}

// A rename over a file makes ext4 and Btrfs start to write to the disk, which takes several times
// as long as all the rest. An exchange does not, and leaves the old file under the name `from`.
// NFS and Lustre refuse it.
int move_into_place(const char* from, const char* to, bool over_a_file) {
    const auto rename = [&](unsigned flags) {
        return error_of(kernel(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, flags));
    };
    return over_a_file && rename(RENAME_EXCHANGE) == 0 ? 0 : rename(0);
}

bool is_a_stream(const struct stat& file) {
    return is_open_as(STDOUT_FILENO, file) || is_open_as(STDERR_FILENO, file) ||
           was_standard_error(file);
}

}  // namespace

Text Claim::as_text() const { return format_text(CLAIM_FORMAT, first_pid, first_start, pid, size); }

int write_to(int descriptor, StatisticsFile::Writer writer, const Claim* claim) {
    Output output(descriptor, buffer);
    writer(output, claim);
    return output.flush();
}

void StatisticsFile::set_name(const char* directory, const std::optional<Text>& name) {
    const bool relative = name && (*name)[0] != '/';
    name_at_ = relative ? strlen(directory) + 1 : 0;
    const std::size_t length =
        snprintf(path_.data(), path_.size(), "%s%s%s", relative ? directory : "",
                 relative ? "/" : "", name ? name->data() : "");
    if (length >= path_.size()) path_[name_at_ = 0] = '\0';
}

int StatisticsFile::update(Writer writer, std::uint64_t size) {
    if (path_[0] == '\0') return ENAMETOOLONG;
    struct stat old {};
    const bool exists =
        kernel(SYS_newfstatat, AT_FDCWD, path_.data(), &old, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && (!S_ISREG(old.st_mode) || is_a_stream(old))) return EINVAL;

    const int pid = static_cast<int>(kernel(SYS_getpid));
    const std::optional<Claim> other = claim_of_this_run(path_.data());
    if (other && other->pid != pid && other->size > size) return 0;
    const Claim claim = other ? Claim{other->first_pid, other->first_start, pid, size}
                              : Claim{pid, start_of(pid), pid, size};
    return replace(writer, claim, exists ? &old : nullptr);
}

// The temporary file is hidden, so that no wildcard finds one that a kill has left.
int StatisticsFile::replace(Writer writer, const Claim& claim, const struct stat* old) {
    const char* base = strrchr(path_.data(), '/') + 1;
    const std::size_t length =
        snprintf(temporary.data(), temporary.size(), "%.*s.%.200s.%d",
                 static_cast<int>(base - path_.data()), path_.data(), base, claim.pid);
    if (length >= temporary.size()) return ENAMETOOLONG;
    const unsigned mode = old != nullptr ? old->st_mode & 0666 : 0666;
    const auto write = [&] { return write_file(temporary.data(), O_EXCL, mode, writer, &claim); };
    const auto remove = [] { return kernel(SYS_unlinkat, AT_FDCWD, temporary.data(), 0) == 0; };
    int error = write();
    if (error == EEXIST && remove()) error = write();  // An earlier process had our id.
    if (error == 0) error = move_into_place(temporary.data(), path_.data(), old != nullptr);
    remove();
    return error;
}

int StatisticsFile::finish(Writer writer, std::uint64_t size) {
    const int error = update(writer, size);
    // On a full disk, the last update is worth more than an empty file.
    if (error == 0 || error == ENOSPC || error == EDQUOT || path_[0] == '\0') return error;
    return write_in_place(writer);
}

int StatisticsFile::write_in_place(Writer writer) {
    // To replace /dev/stdout or its like would wipe out what the program has written there.
    if (struct stat old{}; kernel(SYS_newfstatat, AT_FDCWD, path_.data(), &old, 0) == 0) {
        if (is_open_as(STDOUT_FILENO, old)) {
            // stdio flushes only after us. Another thread may never give its lock up.
            if (ftrylockfile(stdout) == 0) {
                fflush(stdout);
                funlockfile(stdout);
            }
            return write_to(STDOUT_FILENO, writer);
        }
        if (is_open_as(STDERR_FILENO, old)) return write_to(STDERR_FILENO, writer);
        if (was_standard_error(old)) return write_to(first_standard_error(), writer);
    }
    return write_file(path_.data(), O_TRUNC, 0666, writer, nullptr);
}

}  // namespace pinmalloc::statistics
