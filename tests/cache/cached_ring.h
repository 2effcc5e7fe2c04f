// A real ring behind a cache.
#pragma once

#include <liburing.h>
#include <sys/mman.h>

#include "tests/cache/holds.h"

namespace test {

class CachedRing {
  public:
    explicit CachedRing(pinmalloc_cache_limits limits = {}, unsigned flags = 0) {
        if ((pinmalloc_coverage() & PINMALLOC_SEES_MAPPINGS) == 0) skip("munmap is not hooked");
        if (io_uring_queue_init(4, &ring, flags) != 0) skip("this kind of ring is not available");
        cache = pinmalloc_cache_create_uring(&ring, &limits);
        if (cache == nullptr) skip(pinmalloc_last_error());
    }
    ~CachedRing() {
        REQUIRE(pinmalloc_cache_destroy(cache) == 0);
        io_uring_queue_exit(&ring);
        close(file_);
    }

    // Whether the device finds at both ends of the range what the program has just written there.
    bool reaches(const pinmalloc_registration& hold, pinmalloc::Range range) {
        return carries(hold, range.begin) && carries(hold, range.end - 1);
    }

    void transfer(pinmalloc::Range range) {
        const pinmalloc_registration hold = acquire(cache, range);
        REQUIRE(reaches(hold, range));
        put(hold);
    }

    size_t counter(pinmalloc_cache_counter_id id) const {
        return pinmalloc_cache_counter(cache, id);
    }

    io_uring ring{};
    pinmalloc_cache* cache = nullptr;

  private:
    bool carries(const pinmalloc_registration& hold, pinmalloc::Address byte) {
        *pinmalloc::pointer_to<char>(byte) = ++stamp_;
        io_uring_prep_write_fixed(io_uring_get_sqe(&ring), file_, pinmalloc::pointer_to(byte), 1, 0,
                                  hold.key.index);
        io_uring_cqe* completion = nullptr;
        REQUIRE(io_uring_submit(&ring) == 1 && io_uring_wait_cqe(&ring, &completion) == 0);
        REQUIRE(completion->res == 1);
        io_uring_cqe_seen(&ring, completion);
        char sent = 0;
        return pread(file_, &sent, 1, 0) == 1 && sent == stamp_;
    }

    const int file_ = memfd_create("sent", 0);
    char stamp_ = 0;
};

}  // namespace test
