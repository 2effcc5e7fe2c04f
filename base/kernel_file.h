// Files of /proc and /sys, read past libc: with no allocation, cancellation point or errno.
#pragma once

#include <fcntl.h>

#include <array>
#include <cstring>
#include <optional>

#include "base/filter.h"

namespace pinmalloc {

// One that could not be opened is empty, and so is all that is opened from it.
//
// Another thread may close every descriptor at any time, and get this one's number for a file of
// its own. So what is read may be wrong, and a descriptor is closed only while it has our flags.
class KernelFile : Immovable {
  public:
    explicit KernelFile(const char* path) { open(AT_FDCWD, path); }
    KernelFile(const KernelFile& folder, const char* path) { open(folder.descriptor_, path); }
    ~KernelFile() { close(descriptor_); }

    bool is_open() const { return descriptor_ >= 0; }
    long descriptor() const { return descriptor_; }

    // From one folder to another.
    void go_to(const char* path) {
        const long folder = descriptor_;
        open(folder, path);
        close(folder);
    }

    long read(void* buffer, Bytes size, Bytes offset) const {
        return is_open() ? optional_call(SYS_pread64, descriptor_, buffer, size, offset) : -EBADF;
    }

    // Calls `visit(char*)`. A line of over 1 KiB is cut short.
    template <typename Visit>
    void for_each_line(Visit visit) const {
        std::array<char, 1024> chunk;
        std::array<char, 1024> line;
        std::size_t length = 0;
        long count = 0;
        for (Bytes at = 0; (count = read(chunk.data(), chunk.size(), at)) > 0; at += count) {
            for (long i = 0; i < count; ++i) {
                if (chunk[i] == '\n') {
                    line[length] = '\0';
                    visit(line.data());
                    length = 0;
                } else if (length + 1 < line.size()) {
                    line[length++] = chunk[i];
                }
            }
        }
    }

    bool contains(const char* text) const {
        bool found = false;
        for_each_line([&](const char* line) { found |= strstr(line, text) != nullptr; });
        return found;
    }

    // The number that the file begins with.
    std::optional<std::size_t> number() const {
        std::array<char, 32> text{};
        read(text.data(), text.size() - 1, 0);
        return number_after("", text.data());
    }

    // Nothing unless `line` is `key`, any spaces, and a number.
    static std::optional<std::size_t> number_after(const char* key, const char* line) {
        if (strncmp(line, key, strlen(key)) != 0) return {};
        line += strlen(key);
        std::optional<std::size_t> value;
        for (line += strspn(line, " \t"); *line >= '0' && *line <= '9'; ++line) {
            value = value.value_or(0) * 10 + (*line - '0');
        }
        return value;
    }

    // The number after `key`, in the last line that has one.
    std::optional<std::size_t> field(const char* key) const {
        std::optional<std::size_t> found;
        for_each_line([&](const char* line) {
            if (const auto value = number_after(key, line)) found = value;
        });
        return found;
    }

  private:
    // They mean nothing to a reader, so no program sets them on a file that it only reads.
    static constexpr long own_flags = O_RDONLY | O_APPEND | O_DSYNC;

    void open(long folder, const char* path) {
        const bool possible = folder >= 0 || folder == AT_FDCWD;
        descriptor_ =
            possible ? optional_call(SYS_openat, folder, path, own_flags | O_CLOEXEC) : -EBADF;
    }
    static void close(long descriptor) {
        if (descriptor < 0) return;
        const long flags = optional_call(SYS_fcntl, descriptor, F_GETFL);
        if (flags >= 0 && (flags & (O_ACCMODE | own_flags)) == own_flags)
            kernel(SYS_close, descriptor);
    }

    long descriptor_ = -EBADF;
};

}  // namespace pinmalloc
