#include <malloc.h>
#include <sys/mman.h>

#include "tests/support/blocks.h"
#include "tests/support/concurrency.h"
#include "tests/support/process.h"
#include "tests/support/recorder.h"

using namespace test;

namespace {

void keep_up_to(int threshold) {
    REQUIRE(mallopt(M_TRIM_THRESHOLD, threshold) == 1 && mallopt(M_MMAP_MAX, 0) == 1);
}

}  // namespace

TEST(the_two_parameters_stop_every_release_but_a_trim) {
    keep_up_to(-1);
    const Bytes released = pinmalloc_counter(PINMALLOC_RELEASED_BYTES);
    on_another_thread([] {
        std::vector<char*> blocks = allocate_many(32_MiB, 256);
        free_all(blocks);
    });
    REQUIRE(pinmalloc_counter(PINMALLOC_RELEASED_BYTES) == released);
    const Recorder recorder;
    char* block = allocate(one_off);
    const PinnedPage page(block + one_off / 2);
    free(realloc(block, 1_MiB));
    REQUIRE(recorder.count() == 0 && page.still_there());
    REQUIRE(malloc_trim(0) == 1 && recorder.covered(page.range()));
}

TEST(they_stop_the_last_resort_before_enomem_too) {
    keep_up_to(-1);
    const Recorder recorder;
    free(allocate(one_off));
    limit_address_space(virtual_bytes() + 16_MiB);
    REQUIRE(malloc(2 * one_off) == nullptr && recorder.count() == 0);
}

TEST_WITH(one_of_them_alone_does_not, 2, 60) {
    round == 0 ? mallopt(M_TRIM_THRESHOLD, -1) : mallopt(M_MMAP_MAX, 0);
    const Recorder recorder;
    free(allocate(one_off));
    REQUIRE(recorder.count() > 0);
}

TEST(releases_begin_again_when_a_parameter_is_set_back) {
    keep_up_to(-1);
    const Recorder recorder;
    mallopt(M_TRIM_THRESHOLD, 128_KiB);
    free(allocate(one_off));
    REQUIRE(recorder.count() > 0);
}

TEST(a_finite_threshold_is_retained) {
    keep_up_to(2 * one_off);
    const Recorder recorder;
    char* first = allocate(one_off);
    char* second = allocate(2 * one_off);
    free(first);
    REQUIRE(recorder.count() == 0);
    free(second);
    REQUIRE(recorder.count() > 0 && mallinfo2().keepcost > one_off);
}

TEST_WITH(a_low_threshold_alone_gives_memory_back_at_once, 2, 60) {
    earn_a_loan(8_MiB);
    REQUIRE(mallopt(round == 0 ? M_TRIM_THRESHOLD : M_MMAP_THRESHOLD, 128_KiB) == 1);
    Recorder recorder;
    for (const Bytes size : {512_KiB, 8_MiB, 8_MiB, 8_MiB, 512_KiB}) {
        char* block = allocate_filled(size);
        const Range most = inner_pages(block + 128_KiB, size - 256_KiB);
        recorder.clear();
        free(block);
        REQUIRE(recorder.covered(most));
    }
}

TEST_WITH(a_high_trim_threshold_alone_keeps_all_but_the_blocks_that_glibc_maps, 2, 60) {
    REQUIRE(mallopt(M_TRIM_THRESHOLD, round == 0 ? -1 : 1 << 30) == 1);
    const Recorder recorder;
    std::vector<char*> blocks = allocate_many(96_MiB, 4000);
    free_all(blocks);
    REQUIRE(recorder.count() == 0);
    free(allocate(one_off));
    REQUIRE(recorder.count() > 0);
}

TEST(a_high_mmap_threshold_keeps_the_blocks_below_it) {
    REQUIRE(mallopt(M_TRIM_THRESHOLD, -1) == 1 && mallopt(M_MMAP_THRESHOLD, one_off) == 1);
    const Recorder recorder;
    free(allocate(one_off / 2));
    REQUIRE(recorder.count() == 0);
    free(allocate(one_off));
    REQUIRE(recorder.count() > 0);
}

TEST(mallopt_refuses_only_what_glibc_does) {
    for (const int parameter : {M_MXFAST, M_NLBLKS, M_GRAIN, M_KEEP, M_TOP_PAD, M_MMAP_THRESHOLD,
                                M_CHECK_ACTION, M_ARENA_TEST, M_ARENA_MAX, 99}) {
        REQUIRE(mallopt(parameter, 1) == 1);
    }
    REQUIRE(mallopt(M_MXFAST, 1000) == 0 && mallopt(M_MXFAST, -1) == 0);
}

TEST(perturb_fills_new_and_freed_blocks_but_not_calloc) {
    keep_up_to(-1);
    use_the_heap();  // The bins are warm when the parameter is set.
    mallopt(M_PERTURB, 0x15a);
    for (const Bytes size : typical_sizes) {
        char* neighbour = allocate(size);
        char* block = allocate(size);
        REQUIRE(all_bytes_are(~0x5a, block, size));
        free(hidden(block));
        REQUIRE(all_bytes_are(0x5a, block + sizeof(void*), size - sizeof(void*)));
        REQUIRE(all_bytes_are(0, calloc(1, size), size));
        REQUIRE(all_bytes_are(~0x5a, memalign(256, size), size));
        REQUIRE(all_bytes_are(~0x5a, neighbour, size));
    }
}

TEST(perturb_fills_what_realloc_adds) {
    mallopt(M_PERTURB, 0x5a);
    char* block = allocate_filled(10);
    for (Bytes size = 10; size < 4_MiB; size += size / 7) {
        block = static_cast<char*>(realloc(block, size + size / 7));
        REQUIRE(all_bytes_are(1, block, size) && all_bytes_are(~0x5a, block + size, size / 7));
        memset(block + size, 1, size / 7);
    }
}

TEST(perturb_can_be_turned_off) {
    mallopt(M_PERTURB, 0x5a);
    mallopt(M_PERTURB, 0);
    REQUIRE(all_bytes_are(0, allocate(64_MiB) + 32_MiB, 1_MiB));
}

TEST(perturb_spares_a_block_that_is_freed_read_only) {
    mallopt(M_PERTURB, 0x5a);
    void* block = valloc(1_MiB);
    REQUIRE(mprotect(block, 1_MiB, PROT_READ) == 0);
    free(block);
    use_the_heap();
}
