// An ordinary user gets huge pages until the process may have an io_uring, which would charge a
// whole one against that user's limit for a single pinned byte.
#include <dlfcn.h>
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/raw_syscall.h"
#include "tests/support/blocks.h"
#include "tests/support/process.h"

using namespace pinmalloc;
using namespace test;

namespace {

constexpr Bytes heap_size = 96_MiB;

Bytes huge_bytes() { return mapped_bytes("AnonHugePages:"); }

// As a runtime does that has its own system calls, so that no hook sees it.
void make_a_ring_inline() {
    io_uring_params parameters{};
    const long ring = kernel(SYS_io_uring_setup, 1, &parameters);
    if (is_error(ring)) skip("io_uring is not available");
    REQUIRE(!is_error(kernel(SYS_mmap, 0, page_size(), PROT_READ, MAP_SHARED, ring, 0)));
}

}  // namespace

TEST_WITH(dense_use_gets_huge_pages_whoever_the_user_is, 4, 60) {
    require_huge_pages();
    if (round >= 2) become_an_ordinary_user();
    allocate_many(heap_size, round % 2 == 0 ? 4000 : 16_MiB);
    ck_assert_uint_gt(huge_bytes(), heap_size * 3 / 4);
}

TEST_WITH(they_are_split_when_a_ring_comes_later, 3, 60) {
    require_huge_pages();
    become_an_ordinary_user();
    const std::vector<char*> blocks = allocate_many(heap_size / 4, 4000);
    REQUIRE(huge_bytes() > heap_size / 8);
    io_uring_params parameters{};
    if (round == 0 && syscall(SYS_io_uring_setup, 1, &parameters) < 0)
        skip("io_uring is not available");
    if (round == 1) {
        void* library = dlopen("liburing.so.2", RTLD_NOW);
        if (library == nullptr) skip("liburing is not installed");
        REQUIRE(dlsym(library, "io_uring_queue_init") != nullptr);
    }
    if (round == 2) {
        make_a_ring_inline();
        allocate_many(heap_size, 4000);  // The heap looks for one as it grows.
    }
    ck_assert_uint_eq(huge_bytes(), 0);
    allocate_many(heap_size / 4, 4000);
    ck_assert_uint_eq(huge_bytes(), 0);
    for (const char* block : blocks) REQUIRE(all_bytes_are(1, block, 4000));
}

// Merely mapping a huge page by small ones would not change what the ring is charged.
TEST(a_ring_that_comes_later_is_charged_only_for_what_it_pins) {
    require_huge_pages();
    become_an_ordinary_user();
    const std::vector<char*> blocks = allocate_many(heap_size / 4, 4000);
    REQUIRE(huge_bytes() > heap_size / 8);
    io_uring_params parameters{};
    const long ring = syscall(SYS_io_uring_setup, 1, &parameters);
    if (ring < 0) skip("io_uring is not available");
    std::array<iovec, 8> buffers{};
    for (std::size_t i = 0; i < buffers.size(); ++i)
        buffers[i] = {blocks[i * blocks.size() / buffers.size()], 100};
    REQUIRE(syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, buffers.data(),
                    buffers.size()) == 0);
    ck_assert_uint_lt(pinned_bytes(), 1_MiB);
}
