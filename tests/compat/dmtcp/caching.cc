// Threads that acquire and release buffers, through a cache whose registrations belong to one
// process of the kernel's, as a device's do. With an argument, it is quiesced most of the time, and
// with "own" it also asks for checkpoints itself then.
#include <linux/membarrier.h>
#include <malloc.h>
#include <pinmalloc/cache.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>
#include <thread>

#include "base/raw_syscall.h"
#include "base/units.h"
#include "tests/compat/dmtcp/rounds.h"

extern "C" [[gnu::weak]] int dmtcp_checkpoint();

using test::give_up;

namespace {

constexpr std::size_t size = 256 << 10;

pinmalloc_cache* cache;

// DMTCP's getpid() stays the same across a restart.
std::uintptr_t kernels_process() { return pinmalloc::raw_syscall(SYS_getpid); }

int pin(void* /*context*/, void* /*address*/, std::size_t /*length*/, unsigned /*access*/,
        pinmalloc_key* key) {
    key->pointer = pinmalloc::pointer_to(kernels_process());
    return 0;
}
int unpin(void* /*context*/, void* /*address*/, std::size_t /*length*/, pinmalloc_key /*key*/) {
    return 0;
}

void transfer(void* buffer) {
    const std::uintptr_t process = kernels_process();
    pinmalloc_registration registration;
    if (pinmalloc_cache_acquire(cache, buffer, size, 0, &registration) != 0)
        give_up(pinmalloc_last_error());
    // A restart in the middle of a transfer is the program's matter.
    if (reinterpret_cast<std::uintptr_t>(registration.key.pointer) != process &&
        kernels_process() == process) {
        give_up("the cache has kept a registration from before the restart");
    }
    pinmalloc_cache_put(&registration);
}

void communicate(unsigned char* lasting) {
    for (unsigned char step = 1; step < 100; ++step) {
        auto* block = static_cast<unsigned char*>(memset(malloc(size), step, size));
        void* pages = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (void* buffer : {static_cast<void*>(block), pages}) transfer(buffer);
        for (int i = 0; i < 100; ++i) transfer(lasting);
        if (!test::holds_only(block, size, step)) give_up("a block has changed");
        munmap(pages, size);
        free(block);
        if (step % 8 == 0) malloc_trim(0);
        for (int i = 0; i < 20; ++i) pinmalloc_counter(PINMALLOC_USED_BYTES);
    }
}

bool has_fences() {
    return pinmalloc::raw_syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0;
}

// Whether the mapping that holds `address` has been advised to use huge pages.
bool has_advice(const void* address) {
    std::ifstream maps("/proc/self/smaps");
    const auto wanted = reinterpret_cast<std::uintptr_t>(address);
    bool inside = false;
    for (std::string line; std::getline(maps, line);) {
        if (inside && line.starts_with("VmFlags")) return line.find(" hg") != std::string::npos;
        char* rest = nullptr;
        const std::uintptr_t begin = strtoul(line.c_str(), &rest, 16);
        if (*rest == '-') inside = begin <= wanted && wanted < strtoul(rest + 1, nullptr, 16);
    }
    return false;
}

}  // namespace

int main(int argc, char** argv) {
    const pinmalloc_backend backend{pin, unpin, nullptr, 0, 0};
    cache = pinmalloc_cache_create(&backend, nullptr);
    auto* lasting = static_cast<unsigned char*>(memset(malloc(32 * size), 7, 32 * size));
    std::thread(communicate, lasting).join();
    const bool had_fences = has_fences();
    const bool had_advice = has_advice(lasting + 16 * size);

    test::run_rounds([&] {
        const std::size_t hits = pinmalloc_cache_counter(cache, PINMALLOC_CACHE_HITS);
        {
            const std::jthread one(communicate, lasting);
            const std::jthread other(communicate, lasting + size);
            if (argc > 1) {
                if (pinmalloc_quiesce(-1) != 0) give_up(pinmalloc_last_error());
                usleep(50'000);
                if (strcmp(argv[1], "own") == 0 && rmdir("checkpoint") == 0) dmtcp_checkpoint();
                pinmalloc_resume();
            }
        }
        if (pinmalloc_cache_counter(cache, PINMALLOC_CACHE_HITS) > hits) mkdir("hit", 0777);
        if (!test::holds_only(lasting, 32 * size, 7)) give_up("a block has changed");
        if (had_fences && !has_fences()) give_up("the heap has lost membarrier");
    });
    if (had_advice && !has_advice(lasting + 16 * size)) give_up("the heap has lost its huge pages");
    test::finish();
}
