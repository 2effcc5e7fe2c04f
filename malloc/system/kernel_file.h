// Files of /proc and /sys, read past libc: with no allocation, cancellation point or errno.
#pragma once

#include <fcntl.h>

#include <array>
#include <cstring>
#include <optional>

#include "base/raw_syscall.h"

namespace pinmalloc::heap {

// One that could not be opened is empty, and so is all that is opened from it.
class KernelFile : Immovable {
  public:
    explicit KernelFile(const char* path) { open(AT_FDCWD, path); }
    KernelFile(const KernelFile& folder, const char* path) { open(folder.descriptor_, path); }
    ~KernelFile() { close(descriptor_); }

    bool is_open() const { return descriptor_ >= 0; }

    // From one folder to another.
    void go_to(const char* path) {
        const long folder = descriptor_;
        open(folder, path);
        close(folder);
    }

    long read(void* buffer, Bytes size, Bytes offset) const {
        return is_open() ? kernel(SYS_pread64, descriptor_, buffer, size, offset) : -EBADF;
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
        for (line += strspn(line, " "); *line >= '0' && *line <= '9'; ++line) {
            value = value.value_or(0) * 10 + (*line - '0');
        }
        return value;
    }

  private:
    void open(long folder, const char* path) {
        const bool possible = folder >= 0 || folder == AT_FDCWD;
        descriptor_ = possible ? kernel(SYS_openat, folder, path, O_RDONLY | O_CLOEXEC) : -EBADF;
    }
    static void close(long descriptor) {
        if (descriptor >= 0) kernel(SYS_close, descriptor);
    }

    long descriptor_ = -EBADF;
};

}  // namespace pinmalloc::heap
