// What is measured. Each cache gets its own program, since both watch the process's releases.
//
// A Cache has acquire(address, length), which returns a hold, and put(hold). It is made either on
// nothing, when its registrations cost nothing, or on a ring.
#pragma once

#include <dlfcn.h>
#include <liburing.h>
#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <barrier>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <fstream>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "base/units.h"

namespace bench {

using namespace pinmalloc;

[[noreturn]] inline void fail(const char* what, const char* why) {
    fprintf(stderr, "%s: %s\n", what, why);
    exit(EXIT_FAILURE);
}

inline double seconds(clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

inline char* map(Bytes size) {
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) fail("mmap", strerror(errno));
    return static_cast<char*>(memory);
}

// Each thread calls `prepare(number)`, which returns a pass, which returns its count of operations.
// Returns the slowest thread's CPU seconds for one of those, after a first pass.
double slowest_thread(unsigned threads, auto prepare) {
    constexpr int passes = 4;
    std::vector<double> spent(threads);
    std::barrier start(threads);
    const auto run = [&](unsigned thread) {
        auto pass = prepare(thread);
        pass();
        start.arrive_and_wait();
        std::size_t operations = 0;
        const double began = seconds(CLOCK_THREAD_CPUTIME_ID);
        for (int i = 0; i < passes; ++i) operations += pass();
        spent[thread] = (seconds(CLOCK_THREAD_CPUTIME_ID) - began) / operations;
    };
    {
        std::vector<std::jthread> team;
        team.reserve(threads);
        for (unsigned thread = 0; thread < threads; ++thread) team.emplace_back(run, thread);
    }
    return std::ranges::max(spent);
}

// Every thread asks for random parts of the same buffers.
template <typename Cache>
void hits(std::size_t buffers, unsigned threads) {
    const Bytes size = 4 * page_size();
    const Bytes stride = size + page_size();
    char* memory = map(buffers * stride);
    Cache cache;
    for (std::size_t i = 0; i < buffers; ++i) cache.put(cache.acquire(memory + i * stride, size));

    static constexpr Bytes length = 256;
    const double each = slowest_thread(threads, [&](unsigned thread) {
        std::mt19937_64 random(thread);
        std::vector<char*> addresses(1 << 19);
        for (char*& address : addresses) {
            address = memory + random() % buffers * stride + random() % (size - length);
        }
        return [&cache, addresses] {
            for (char* address : addresses) cache.put(cache.acquire(address, length));
            return addresses.size();
        };
    });
    if (cache.pins() != buffers) fail("hits", "some of them missed");
    printf("nanoseconds %f\n", each * 1e9);
}

inline long pinned_kib() {
    std::ifstream status("/proc/self/status");
    for (std::string word; status >> word;) {
        if (long kib = 0; word == "VmPin:" && status >> kib) return kib;
    }
    fail("/proc/self/status", "no VmPin");
}

// A virtual machine may have handed its free pages to its host, which makes their next fault far
// slower. This takes them back first.
inline void warm_free_pages(Bytes size) {
    char* memory = map(size);
    madvise(memory, size, MADV_HUGEPAGE);
    memset(memory, 1, size);
    munmap(memory, size);
}

inline char* allocate_and_touch(Bytes size) {
    char* buffer = static_cast<char*>(malloc(size));
    if (buffer == nullptr) fail("malloc", strerror(errno));
    for (Bytes offset = 0; offset < size; offset += page_size()) buffer[offset] = 1;
    buffer[size - 1] = 1;
    return buffer;
}

// Sizes are spread evenly over the powers of two.
template <typename Cache>
void churn(unsigned seed) {
    constexpr int rounds = 600;
    io_uring ring{};
    if (const int result = io_uring_queue_init(4, &ring, 0)) fail("io_uring", strerror(-result));
    const long pinned_before = pinned_kib();
    Cache cache(ring);
    std::mt19937_64 random(seed);
    std::uniform_real_distribution<double> exponent(std::log2(64_KiB), std::log2(64_MiB));
    std::array<char*, 4> alive{};
    warm_free_pages(512_MiB);

    const double began = seconds(CLOCK_PROCESS_CPUTIME_ID);
    for (int round = 0; round < rounds; ++round) {
        char*& buffer = alive[round % alive.size()];
        free(buffer);
        const auto size = static_cast<Bytes>(std::exp2(exponent(random)));
        buffer = allocate_and_touch(size);
        cache.put(cache.acquire(buffer, size));
    }
    for (char* buffer : alive) free(buffer);
    printf("seconds %f\n", seconds(CLOCK_PROCESS_CPUTIME_ID) - began);
    malloc_trim(0);
    printf("pins %zu\npinned_kib %ld\n", cache.pins(), pinned_kib() - pinned_before);
}

// Buffers of mixed sizes are replaced at random, and each new one is filled and sent.
template <typename Cache>
void mixed(Bytes least, Bytes most, std::size_t live, unsigned seed) {
    constexpr std::size_t generations = 40;
    Cache cache;
    std::mt19937_64 random(seed);
    std::uniform_real_distribution<double> exponent(std::log2(least), std::log2(most));
    std::vector<char*> buffers(live);
    for (std::size_t step = 0; step < generations * live; ++step) {
        char*& buffer = buffers[random() % live];
        free(buffer);
        const auto size = static_cast<Bytes>(std::exp2(exponent(random)));
        buffer = allocate_and_touch(size);
        cache.put(cache.acquire(buffer, size));
    }
    printf("pins %zu\nregistered_mib %f\n", cache.pins(), double(cache.registered_bytes()) / 1_MiB);
}

inline void name_allocator() {
    Dl_info owner{};
    dladdr(dlsym(RTLD_DEFAULT, "malloc"), &owner);
    printf("malloc %s\n", owner.dli_fname);
}

template <typename Cache>
int run(int argc, char** argv) {
    name_allocator();
    if (argc == 4 && strcmp(argv[1], "hits") == 0 && atoi(argv[2]) > 0 && atoi(argv[3]) > 0) {
        hits<Cache>(atoi(argv[2]), atoi(argv[3]));
    } else if (argc == 3 && strcmp(argv[1], "churn") == 0) {
        churn<Cache>(atoi(argv[2]));
    } else if (argc == 6 && strcmp(argv[1], "mixed") == 0 && atoi(argv[2]) > 0 &&
               atoi(argv[4]) > 0) {
        mixed<Cache>(atoi(argv[2]), atoi(argv[3]), atoi(argv[4]), atoi(argv[5]));
    } else {
        fail("usage", "hits REGISTRATIONS THREADS, churn SEED, or mixed LEAST MOST LIVE SEED");
    }
    return EXIT_SUCCESS;
}

}  // namespace bench
