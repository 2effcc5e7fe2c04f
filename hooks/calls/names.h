// The functions of libc that pinmalloc stands in front of.
#pragma once

#include <pinmalloc/pinmalloc.h>

#include <algorithm>
#include <array>

#include "elf/object.h"

namespace pinmalloc::hooks {

// Those that UCX, Open MPI and libfabric hook too.
inline constexpr std::array memory_functions{"mmap",  "munmap", "mremap", "madvise",
                                             "shmat", "shmdt",  "brk",    "sbrk"};

inline constexpr std::array other_memory_functions{"mmap64", "posix_madvise", "process_madvise",
                                                   "remap_file_pages", "__sbrk"};

inline constexpr std::array file_functions{
    "truncate",   "truncate64",   "ftruncate", "ftruncate64", "fallocate", "fallocate64",
    "open",       "open64",       "openat",    "openat64",    "__open_2",  "__open64_2",
    "__openat_2", "__openat64_2", "creat",     "creat64",     "fopen",     "fopen64",
    "freopen",    "freopen64",    "shm_open",  "__open",      "__open64",  "setmntent"};

// Those that lead libc to make a release of its own.
inline constexpr std::array indirect_functions{"sem_close",      "dlclose",     "__cxa_finalize",
                                               "pthread_create", "thrd_create", "mq_notify"};

inline constexpr std::array marking_functions{"mprotect", "pkey_mprotect", "mlock", "mlock2"};

template <std::size_t size>
bool is_among(const std::array<const char*, size>& names, const char* name) {
    return std::any_of(names.begin(), names.end(),
                       [&](const char* each) { return elf::same_name(each, name); });
}

// The PINMALLOC_SEES_* flag for the releases that this function makes; 0 if it makes none.
inline unsigned kind_of_release(const char* name) {
    if (is_among(memory_functions, name) || is_among(other_memory_functions, name)) {
        return PINMALLOC_SEES_MAPPINGS;
    }
    if (is_among(file_functions, name)) return PINMALLOC_SEES_FILES;
    if (is_among(indirect_functions, name)) return PINMALLOC_SEES_LIBC;
    return elf::same_name(name, "syscall") ? PINMALLOC_SEES_SYSCALL : 0;
}

// Leaves out dlopen, dlsym and dlvsym.
inline bool is_interposed(const char* name) {
    return kind_of_release(name) != 0 || is_among(marking_functions, name);
}

}  // namespace pinmalloc::hooks
