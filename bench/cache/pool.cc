// What a registered block costs from a pool, beside malloc alone and malloc with an acquire. The
// back end costs nothing, so only the steady state counts. Prints nanoseconds for each way.
//
//   pool SIZE LIVE THREADS
#include <pinmalloc/pool.h>

#include <utility>

#include "bench/cache/workloads.h"

using namespace bench;

namespace {

void check(bool succeeded) {
    if (!succeeded) fail("pinmalloc", pinmalloc_last_error());
}

// Each step replaces one of `live` blocks, chosen at random. The slowest thread's CPU time counts.
void time_steps(const char* name, std::size_t live, unsigned threads, auto allocate, auto release) {
    const double seconds = slowest_thread(threads, [&](unsigned thread) {
        std::mt19937_64 random(thread);
        std::vector<unsigned> victims(1 << 18);
        for (unsigned& victim : victims) victim = random() % live;
        std::vector<void*> blocks(live);
        return [&, victims, blocks]() mutable {
            for (const unsigned victim : victims) {
                release(blocks[victim]);
                blocks[victim] = allocate();
            }
            for (void*& block : blocks) release(std::exchange(block, nullptr));
            return victims.size();
        };
    });
    printf("%s %f\n", name, seconds * 1e9);
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 4 || atoi(argv[1]) <= 0 || atoi(argv[2]) <= 0 || atoi(argv[3]) <= 0)
        fail("usage", "SIZE LIVE THREADS");
    const Bytes size = atoi(argv[1]);
    const std::size_t live = atoi(argv[2]);
    const unsigned threads = atoi(argv[3]);
    name_allocator();

    const pinmalloc_backend backend{
        [](void*, void*, size_t, unsigned, pinmalloc_key*) { return 0; },
        [](void*, void*, size_t, pinmalloc_key) { return 0; }, nullptr, 0, 0};
    const pinmalloc_cache_limits none{SIZE_MAX, SIZE_MAX};
    pinmalloc_cache* cache = pinmalloc_cache_create(&backend, &none);
    pinmalloc_pool* pool = pinmalloc_pool_create(cache, PINMALLOC_ACCESS_LOCAL_WRITE, 0);
    check(pool != nullptr);

    time_steps(
        "alone", live, threads, [=] { return malloc(size); }, free);
    const auto acquired = [=] {
        void* block = malloc(size);
        pinmalloc_registration hold;
        check(pinmalloc_cache_acquire(cache, block, size, PINMALLOC_ACCESS_LOCAL_WRITE, &hold) ==
              0);
        check(pinmalloc_cache_put(&hold) == 0);
        return block;
    };
    time_steps("acquired", live, threads, acquired, free);
    const auto pooled = [=] {
        void* block = pinmalloc_pool_allocate(pool, size, 0);
        pinmalloc_key key;
        check(pinmalloc_pool_key(pool, block, &key) == 0);
        return block;
    };
    time_steps("pooled", live, threads, pooled,
               [=](void* block) { pinmalloc_pool_free(pool, block); });
}
