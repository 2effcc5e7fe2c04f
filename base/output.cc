#include "base/output.h"

#include <fcntl.h>

#include <cstdarg>
#include <cstdio>

#include "base/raw_syscall.h"
#include "base/text.h"

namespace pinmalloc {

std::string_view read_start_of(const char* path, std::span<char> buffer) {
    const long file = kernel(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const long length = std::max(kernel(SYS_read, file, buffer.data(), buffer.size() - 1), 0L);
    if (file >= 0) kernel(SYS_close, file);
    buffer[length] = '\0';
    return {buffer.data(), static_cast<std::size_t>(length)};
}

void Output::put(std::string_view text) {
    while (!text.empty()) {
        if (used_ == buffer_.size()) flush();
        const std::size_t length = std::min(text.size(), buffer_.size() - used_);
        std::copy_n(text.begin(), length, &buffer_[used_]);
        used_ += length;
        text.remove_prefix(length);
    }
}

void Output::print(const char* format, ...) {
    Text text;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text.data(), text.size(), format, arguments);
    va_end(arguments);
    put(text.data());
}

int Output::flush() {
    for (std::size_t done = 0; done < used_ && error_ == 0;) {
        const long written = kernel(SYS_write, descriptor_, &buffer_[done], used_ - done);
        if (written > 0) done += written;
        if (written <= 0 && written != -EINTR)
            error_ = written < 0 ? static_cast<int>(-written) : EIO;
    }
    used_ = 0;
    return error_;
}

}  // namespace pinmalloc
