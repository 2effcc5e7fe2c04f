#include <pinmalloc/cache.h>

#include "bench/cache/workloads.h"

namespace {

class PinmallocCache {
  public:
    PinmallocCache() {
        const pinmalloc_backend backend{
            [](void* total, void*, size_t length, unsigned, pinmalloc_key*) {
                return *static_cast<size_t*>(total) += length, 0;
            },
            [](void*, void*, size_t, pinmalloc_key) { return 0; }, &registered_bytes_, 0, 0};
        const pinmalloc_cache_limits none{SIZE_MAX, SIZE_MAX};
        cache_ = pinmalloc_cache_create(&backend, &none);
        check(cache_ != nullptr);
    }
    explicit PinmallocCache(io_uring& ring) : cache_(pinmalloc_cache_create_uring(&ring, nullptr)) {
        check(cache_ != nullptr);
    }

    pinmalloc_registration acquire(void* address, size_t length) {
        pinmalloc_registration hold;
        check(pinmalloc_cache_acquire(cache_, address, length, PINMALLOC_ACCESS_LOCAL_WRITE,
                                      &hold) == 0);
        return hold;
    }
    static void put(const pinmalloc_registration& hold) { check(pinmalloc_cache_put(&hold) == 0); }

    size_t pins() const { return pinmalloc_cache_counter(cache_, PINMALLOC_CACHE_MISSES); }
    size_t registered_bytes() const { return registered_bytes_; }

  private:
    static void check(bool succeeded) {
        if (!succeeded) bench::fail("pinmalloc", pinmalloc_last_error());
    }

    pinmalloc_cache* cache_;
    size_t registered_bytes_ = 0;
};

}  // namespace

int main(int argc, char** argv) { return bench::run<PinmallocCache>(argc, argv); }
