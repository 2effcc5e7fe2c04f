// Preloaded ahead of the allocator into every measured process. It registers a handler if the
// allocator is pinmalloc, and appends to the file $BENCH_WITNESS the library that serves malloc.
#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <malloc.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "pinmalloc/malloc_wrapper.h"

namespace {

std::atomic<size_t> reported_bytes;

void count_release(void* /*address*/, size_t length) { reported_bytes += length; }

void register_handler() {
    auto* const register_free_handler = reinterpret_cast<decltype(&lam_register_free_handler)>(
        dlsym(RTLD_DEFAULT, "lam_register_free_handler"));
    if (register_free_handler != nullptr && register_free_handler(count_release) != 0) {
        fputs("witness: the handler was refused\n", stderr);
        _exit(1);
    }
}

bool glibc_has_a_heap() {
    void* const libc = dlopen(LIBC_SO, RTLD_NOW | RTLD_NOLOAD);
    auto* const statistics = reinterpret_cast<decltype(&mallinfo2)>(dlsym(libc, "mallinfo2"));
    // pinmalloc puts its own functions on libc's handle.
    Dl_info origin{};
    dladdr(reinterpret_cast<void*>(statistics), &origin);
    return strstr(origin.dli_fname, LIBC_SO) != nullptr && statistics().arena != 0;
}

// Exporting malloc is no proof: a library may pass the call on to glibc.
const char* serving_library() {
    free(malloc(1));
    if (glibc_has_a_heap()) return "glibc";
    Dl_info origin{};
    // RTLD_DEFAULT may give a stub in the program, if that takes the address of malloc.
    return dladdr(dlsym(RTLD_NEXT, "malloc"), &origin) != 0 ? origin.dli_fname : "unknown";
}

[[gnu::constructor]] void testify() {
    register_handler();
    const char* const path = getenv("BENCH_WITNESS");
    if (path == nullptr) return;
    const int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) return;  // The runner rejects a run that has no testimony.
    dprintf(file, "%s\n", serving_library());
    close(file);
}

}  // namespace
