#pragma once

extern "C"
    [[gnu::weak, gnu::visibility("default")]] char __libc_single_threaded;  // From glibc 2.32.

namespace pinmalloc {

// True only if the process has never had another thread.
inline bool is_only_thread() {
    return &__libc_single_threaded != nullptr && __libc_single_threaded != 0;
}

}  // namespace pinmalloc
