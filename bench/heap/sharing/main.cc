// count-sharing PATTERN THREADS [TURNS]: a model of a machine with a processor for each thread. The
// threads take turns, and in the steady state this counts what would make them wait for each other.
// It prints the operations, the shared locks, the writes to shared lines, and those to the busiest
// line.
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <string_view>

#include "bench/heap/sharing/tracer.h"
#include "bench/heap/workloads/workload.h"

namespace bench {

namespace {

constexpr size_t most_threads = 1024;
constexpr size_t stack_size = 256 * KiB;
constexpr size_t blocks_per_thread = 200;
// A traced write takes tens of microseconds, and a large block takes more of them.
constexpr size_t traced_pairs_per_turn = 24;
constexpr size_t traced_large_pairs_per_turn = 6;
constexpr size_t rounds_to_warm_up = 50;

enum class Pattern : uint8_t { small, large, handoff };

// All that this program itself writes while it counts, in one mapping that is not traced.
struct Own {
    struct Thread {
        alignas(4 * KiB) std::array<char, stack_size> stack;
        std::array<void*, blocks_per_thread> blocks;
        sem_t turn;
    };

    Tracer tracer;
    sem_t round_over;
    Pattern pattern;
    size_t count;
    size_t pairs_per_turn;
    std::array<Thread, most_threads> threads;
};

Own* own = nullptr;
thread_local int processor = 0;

// The blocks stay untouched, so every write that is seen is the allocator's.
void take_turn(size_t self, Random& random) {
    const auto replace = [](void*& block, size_t size) {
        free(block);
        block = malloc(size);
        require(block != nullptr, "out of memory");
    };
    auto& blocks = own->threads[self].blocks;
    if (own->pattern == Pattern::handoff)
        std::swap(blocks, own->threads[(self + 1) % own->count].blocks);
    for (size_t step = 0; step < own->pairs_per_turn; ++step) {
        switch (own->pattern) {
            case Pattern::small:
                replace(blocks[random.below(blocks.size())], random.mixed_size());
                break;
            case Pattern::large: replace(blocks[random.below(4)], random.size(4 * KiB, MiB)); break;
            case Pattern::handoff: replace(blocks[step], random.size(16, 512)); break;
        }
    }
}

void* work(void* thread) {
    const size_t self = static_cast<Own::Thread*>(thread) - own->threads.data();
    processor = static_cast<int>(self);
    for (Random random(self);;) {
        sem_wait(&own->threads[self].turn);
        own->tracer.begin_turn();
        take_turn(self, random);
        own->tracer.end_turn();
        sem_post(self + 1 < own->count ? &own->threads[self + 1].turn : &own->round_over);
    }
}

void run_rounds(size_t rounds) {
    for (; rounds > 0; --rounds) {
        sem_post(&own->threads[0].turn);
        sem_wait(&own->round_over);
    }
}

void run(Pattern pattern, size_t count, size_t turns_to_count) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    void* memory = mmap(nullptr, sizeof(Own), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(memory != MAP_FAILED, "out of memory");
    own = static_cast<Own*>(memory);
    own->pattern = pattern;
    own->count = count;
    own->pairs_per_turn = blocks_per_thread;
    sem_init(&own->round_over, 0, 0);
    for (size_t index = 0; index < count; ++index) {
        Own::Thread& thread = own->threads[index];
        sem_init(&thread.turn, 0, 0);
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, thread.stack.data(), stack_size);
        pthread_t ignored{};
        require(pthread_create(&ignored, &attributes, work, &thread) == 0, "cannot start a thread");
    }
    run_rounds(std::max(rounds_to_warm_up, 128 * rounds_to_warm_up / count));
    own->pairs_per_turn =
        pattern == Pattern::large ? traced_large_pairs_per_turn : traced_pairs_per_turn;
    own->tracer.start(count, memory, sizeof(Own));
    run_rounds(1);  // Finds out who writes where.
    own->tracer.counting = true;
    const size_t rounds = (turns_to_count + count - 1) / count;
    run_rounds(rounds);
    own->tracer.stop();
    const Tracer::Counts& counts = own->tracer.counts;
    printf("%zu %zu %zu %zu\n", 2 * rounds * count * own->pairs_per_turn, counts.locks,
           counts.writes, counts.busiest);
}

int lock_at_start(pthread_mutex_t* mutex) {
    const timespec past{};
    return pthread_mutex_timedlock(mutex, &past) == 0 ? 0 : EBUSY;
}

auto* libc_lock = lock_at_start;
auto* libc_try_lock = lock_at_start;

int note_lock(pthread_mutex_t* mutex, int status) {
    if (own != nullptr && status == 0) own->tracer.note_lock(mutex);
    return status;
}

}  // namespace
}  // namespace bench

extern "C" int sched_getcpu() noexcept { return bench::processor; }

// Until main() has looked libc's up there is one thread, and dlsym would call malloc.
extern "C" int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
    return bench::note_lock(mutex, bench::libc_lock(mutex));
}

extern "C" int pthread_mutex_trylock(pthread_mutex_t* mutex) noexcept {
    return bench::note_lock(mutex, bench::libc_try_lock(mutex));
}

int main(int argc, char** argv) {
    constexpr std::array<std::string_view, 3> patterns{"small", "large", "handoff"};
    const auto* pattern = argc >= 3 ? std::ranges::find(patterns, argv[1]) : patterns.end();
    const size_t threads = argc >= 3 ? strtoul(argv[2], nullptr, 10) : 0;
    bench::require(
        pattern != patterns.end() && threads >= 1 && threads <= bench::most_threads,
        "usage: count-sharing small|large|handoff THREADS [TURNS], with at most 1024 threads");
    using Lock = decltype(bench::libc_lock);
    bench::libc_lock = reinterpret_cast<Lock>(dlsym(RTLD_NEXT, "pthread_mutex_lock"));
    bench::libc_try_lock = reinterpret_cast<Lock>(dlsym(RTLD_NEXT, "pthread_mutex_trylock"));
    bench::run(static_cast<bench::Pattern>(pattern - patterns.begin()), threads,
               argc > 3 ? strtoul(argv[3], nullptr, 10) : 256);
    fflush(stdout);
    _Exit(0);
}
