#include "tests/support/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "tests/support/test.h"

using namespace pinmalloc;

namespace test {
namespace {

using Buffer = std::array<char, 16_KiB>;

int open_to_read(const char* path) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    REQUIRE(file >= 0);
    return file;
}

std::size_t field(const char* path, const char* label) {
    Buffer text{};
    const int file = open_to_read(path);
    REQUIRE(read(file, text.data(), text.size() - 1) > 0);
    close(file);
    const char* found = strstr(text.data(), label);
    REQUIRE(found != nullptr);
    return strtoul(found + strlen(label), nullptr, 10);
}

// /proc/self shows no memory once the main thread has left.
std::size_t status_field(const char* label) { return field("/proc/thread-self/status", label); }

}  // namespace

Bytes resident_bytes() { return status_field("\nVmRSS:") * 1_KiB; }

Bytes locked_bytes() { return status_field("\nVmLck:") * 1_KiB; }

Bytes pinned_bytes() { return status_field("\nVmPin:") * 1_KiB; }

Bytes virtual_bytes() { return status_field("\nVmSize:") * 1_KiB; }

Bytes peak_bytes() { return status_field("\nVmHWM:") * 1_KiB; }

Bytes mapped_bytes(const char* label) { return field("/proc/self/smaps_rollup", label) * 1_KiB; }

long page_faults() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

std::size_t thread_count() { return status_field("\nThreads:"); }

std::size_t mapping_count() {
    Buffer text;
    std::size_t lines = 0;
    const int file = open_to_read("/proc/self/maps");
    for (ssize_t got = 0; (got = read(file, text.data(), text.size())) > 0;) {
        lines += std::count(text.begin(), text.begin() + got, '\n');
    }
    close(file);
    return lines;
}

void forbid_huge_pages() { prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); }

void require_huge_pages() {
    void* trial = mmap(nullptr, 8_MiB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(trial, 8_MiB, MADV_HUGEPAGE);
    const long before = page_faults();
    memset(trial, 1, 8_MiB);
    if (page_faults() - before > 1000) skip("no huge pages here");
    munmap(trial, 8_MiB);
}

void become_an_ordinary_user() {
    const rlimit usual{8_MiB, 8_MiB};
    if (setrlimit(RLIMIT_MEMLOCK, &usual) != 0) skip("8 MiB cannot be locked");
    if (getuid() == 0 && setuid(65533) != 0) skip("there is no other user to become");
    prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);  // As after an exec, which gives /proc/self back.
}

void limit_address_space(Bytes limit) {
    const rlimit both{limit, limit};
    rlimit now{};
    REQUIRE(setrlimit(RLIMIT_AS, &both) == 0 && getrlimit(RLIMIT_AS, &now) == 0);
    // A case that allocates until it fails would take all of the machine's memory.
    if (now.rlim_cur != limit) skip("RLIMIT_AS is ignored here, as by qemu-user");
}

}  // namespace test
