#include "cache/core/errors.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/lockable.h"
#include "base/raw_syscall.h"
#include "cache/core/registry.h"

namespace pinmalloc::cache {
namespace {

// By the kernel's count; 0 if that cannot be read.
Bytes pinned_by_process() {
    std::array<char, 4096> text{};
    const long file = kernel(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    kernel(SYS_read, file, text.data(), text.size() - 1);
    kernel(SYS_close, file);
    constexpr const char* label = "\nVmPin:";
    const char* line = strstr(text.data(), label);
    return line != nullptr ? strtoul(line + strlen(label), nullptr, 10) * 1_KiB : 0;
}

Bytes pinned_by_all_caches() {
    const RegistryLock lock;
    return registry.total_load.bytes;
}

bool has_refused_entries(const Cache& cache) {
    const RegistryLock lock;
    return !cache.contents.refused.empty();
}

}  // namespace

int explain(int code, const char* format, ...) {
    Text reason;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason.data(), reason.size(), format, arguments);
    va_end(arguments);
    const KeepErrno keep_errno;
    libpinmalloc.to_status(libpinmalloc.explain(code, "%s", reason.data()));
    return code;
}

bool is_mapped(Range pages) {
    return msync(pages.pointer(), pages.size(), MS_ASYNC) == 0 || errno != ENOMEM;
}

int explain_impossible(const Cache& cache, const Request& request) {
    const Bytes size = request.pages().size();
    if (cache.created_in != generation && !cache.device.usable_after_fork) {
        return explain(EPERM, "%s is shared with the parent process; make a new one after fork",
                       cache.device.name);
    }
    if (size > cache.device.backend.max_length) {
        return explain(E2BIG, "cannot register %zu bytes: %s takes at most %zu at a time", size,
                       cache.device.name, cache.device.backend.max_length);
    }
    if (size > cache.limit.bytes) {
        return explain(ENOBUFS, "cannot register %zu bytes: the cache's max_bytes is %zu", size,
                       cache.limit.bytes);
    }
    return 0;
}

int explain_no_memory() { return explain(ENOMEM, "cannot map memory for the cache's own records"); }

int explain_full_cache(const Cache& cache, const Request& request, Load load) {
    if (has_refused_entries(cache)) {
        return explain(ENOBUFS, "the cache is full, and %s refuses to deregister what is idle",
                       cache.device.name);
    }
    if (load.count >= cache.limit.count) {
        return explain(ENOBUFS, "all %zu registrations that %s allows are in use; put some back",
                       load.count,
                       load.count < cache.device.max_count ? "max_count" : cache.device.name);
    }
    return explain(ENOBUFS,
                   "cannot register %zu bytes: %zu are in use, and the cache's max_bytes is %zu",
                   request.pages().size(), load.bytes, cache.limit.bytes);
}

int explain_refusal(const Cache& cache, const Request& request, int code) {
    const Bytes size = request.bytes.size();
    void* address = request.bytes.pointer();
    if (!is_mapped(request.pages())) {
        return explain(EFAULT, "cannot register %zu bytes at %p: part of the range is not mapped",
                       size, address);
    }
    if (code == EFAULT) {
        return explain(code,
                       "cannot register %zu bytes at %p: the pages are protected, or of a kind "
                       "that %s cannot pin, such as a file's",
                       size, address, cache.device.name);
    }
    if (cache.refuses_overlaps != 0 &&
        registry.may_overlap(request.pages(), {State::cached, State::retired})) {
        return explain(code,
                       "cannot register %zu bytes at %p: they share a page with a registration "
                       "that is in use, and %s refuses overlaps",
                       size, address, cache.device.name);
    }
    const Bytes lockable = lockable_bytes();
    if (lockable != SIZE_MAX && (code == ENOMEM || (code == EPERM && lockable == 0))) {
        const Bytes ours = pinned_by_all_caches();
        const Bytes others = std::max(pinned_by_process(), ours) - ours;
        return explain(code,
                       "cannot pin %zu KiB more: %zu KiB are pinned and in use in caches and %zu "
                       "KiB outside them, and RLIMIT_MEMLOCK is %zu KiB (for rings, per user); "
                       "raise it with `ulimit -l`, memlock in /etc/security/limits.conf, or "
                       "systemd's LimitMEMLOCK",
                       request.pages().size() / 1_KiB, ours / 1_KiB, others / 1_KiB,
                       lockable / 1_KiB);
    }
    return explain(code, "%s refused %zu bytes at %p with access %#x: %s", cache.device.name, size,
                   address, request.rights() & ~Request::whole_piece, strerror(code));
}

}  // namespace pinmalloc::cache
