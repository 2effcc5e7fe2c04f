// What stays with the process, and what goes back.
#include <pinmalloc/pinmalloc.h>

#include <cstring>

#include "tests/support/blocks.h"
#include "tests/support/concurrency.h"
#include "tests/support/process.h"
#include "tests/support/recorder.h"

using namespace pinmalloc;
using namespace test;

namespace {

class Growth {
  public:
    long mib() const { return static_cast<long>(resident_bytes() - start_) / long{1_MiB}; }

  private:
    Bytes start_ = resident_bytes();
};

void use_buffer(Bytes size) {
    char* buffer = allocate(size);
    for (Bytes offset = 0; offset < size; offset += 4_KiB) buffer[offset] = 1;
    free(buffer);
}

enum class Freer { owner, other_thread, after_owner_exited };

void expect_little_to_stay(Bytes size, Freer freer) {
    const Growth growth;
    std::vector<char*> blocks;
    const auto make = [&] { blocks = allocate_many(1_GiB, size); };
    const auto destroy = [&] { free_all(blocks); };
    freer == Freer::after_owner_exited ? on_another_thread(make) : make();
    ck_assert_int_ge(growth.mib(), 1000);
    freer == Freer::other_thread ? on_another_thread(destroy) : destroy();
    ck_assert_int_lt(growth.mib(), 100);
}

}  // namespace

TEST(a_one_off_gibibyte_goes_back) { expect_little_to_stay(1_GiB, Freer::owner); }

TEST(a_gibibyte_of_small_blocks_goes_back) { expect_little_to_stay(256, Freer::owner); }

TEST(a_gibibyte_of_large_blocks_goes_back) { expect_little_to_stay(1_MiB, Freer::owner); }

TEST(small_blocks_go_back_when_another_thread_frees_them) {
    expect_little_to_stay(256, Freer::other_thread);
}

TEST(large_blocks_go_back_when_another_thread_frees_them) {
    expect_little_to_stay(1_MiB, Freer::other_thread);
}

TEST(small_blocks_go_back_after_their_thread_has_exited) {
    expect_little_to_stay(256, Freer::after_owner_exited);
}

TEST(a_buffer_in_a_loop_is_not_reported_after_its_first_round_and_stays_pinned) {
    Recorder recorder;
    use_buffer(128_MiB);
    recorder.clear();
    for (int i = 0; i < 30; ++i) use_buffer(128_MiB);
    REQUIRE(recorder.count() == 0);

    char* buffer = allocate_filled(128_MiB);
    const PinnedPage pinned(buffer + 64_MiB);
    free(buffer);
    REQUIRE(allocate(128_MiB) == hidden(buffer) && pinned.still_there());
}

TEST(a_buffer_that_is_no_longer_needed_goes_back) {
    const Growth growth;
    for (int i = 0; i < 8; ++i) use_buffer(256_MiB);
    ck_assert_int_ge(growth.mib(), 250);
    // The heap has no thread of its own, so it needs calls in which to notice.
    for (int i = 0; i < 45'000 && growth.mib() >= 100; ++i) {
        for (int call = 0; call < 100; ++call) free(allocate(1_MiB));
        usleep(1000);
    }
    ck_assert_int_lt(growth.mib(), 100);
}

TEST_WITH(a_trim_returns_all_that_is_free, 2, 60) {
    const Growth growth;
    std::vector<std::vector<char*>> lists;
    const auto make = [&] {
        for (Bytes size = 16; size <= 4_MiB; size += size / 4) {
            lists.push_back(allocate_many(4_MiB, size));
        }
    };
    round == 0 ? make() : on_another_thread(make);
    for (int i = 0; i < 6; ++i) use_buffer(64_MiB);
    for (std::vector<char*>& blocks : lists) free_all(blocks);
    REQUIRE(malloc_trim(0) == 1);
    ck_assert_int_lt(growth.mib(), 8);
    ck_assert_uint_eq(pinmalloc_counter(PINMALLOC_RETAINED_BYTES), 0);
}

TEST_WITH(a_trim_returns_the_pages_between_small_blocks_that_stay, 3, 60) {
    const Bytes size = std::array<Bytes, 3>{48, 700, 5000}[round];
    if (page_size() > 4_KiB) skip("a page is as long as a slab");
    const Growth growth;
    std::vector<char*> blocks = allocate_many(96_MiB, size);
    std::vector<char*> survivors;
    for (std::size_t i = 0; i < blocks.size(); i += 60_KiB / size)
        survivors.push_back(static_cast<char*>(memset(std::exchange(blocks[i], {}), 7, size)));
    free_all(blocks);
    blocks = std::vector<char*>();
    REQUIRE(malloc_trim(SIZE_MAX) == 0);
    REQUIRE(malloc_trim(0) == 1);
    REQUIRE(malloc_trim(0) == 0);
    ck_assert_int_lt(growth.mib(), 32);
    for (char* block : allocate_many(96_MiB, size)) memset(block, 9, size);
    for (const char* block : survivors) REQUIRE(all_bytes_are(7, block, size));
}

// Where it starts decides whether it grows into the pages that the last round left, or away from
// them.
TEST(a_block_that_grows_in_every_round_does_not_take_its_memory_twice) {
    const Growth growth;
    for (int i = 0; i < 12; ++i) {
        char* block = nullptr;
        for (Bytes old = 0, size = 4_KiB; size < 100_MiB; old = size, size += size / 8) {
            block = static_cast<char*>(realloc(block, size));
            REQUIRE(block != nullptr);
            memset(block + old, 1, size - old);
            ck_assert_int_lt(growth.mib(), 150);
        }
        free(block);
    }
}

TEST(a_trim_with_nothing_to_release_says_so) {
    force_a_release();
    REQUIRE(malloc_trim(0) == 0);
}

TEST(what_an_exited_thread_held_is_reused) {
    const Growth growth;
    // The survivors keep each thread's slabs from becoming empty.
    for (int thread = 0; thread < 100; ++thread) {
        on_another_thread([] {
            const std::vector<char*> blocks = allocate_many(2_MiB, 256);
            for (size_t i = 0; i < blocks.size(); ++i) {
                if (i % 100 != 0) free(blocks[i]);
            }
        });
    }
    ck_assert_int_lt(growth.mib(), 16);
}

TEST(a_thread_that_lives_on_reuses_what_exited_threads_held) {
    std::vector<char*> blocks;
    on_another_thread([&] { blocks = allocate_many(64_MiB, 256); });
    for (size_t i = 0; i < blocks.size(); ++i) {
        if (i % 16 != 0) free(blocks[i]);
    }
    const Growth growth;
    allocate_many(56_MiB, 256);
    ck_assert_int_lt(growth.mib(), 16);
}

TEST(tens_of_thousands_of_holes_take_few_kernel_mappings) {
    // Untouched, so all this costs address space alone.
    std::vector<char*> blocks(40'000);
    for (char*& block : blocks) block = allocate(260_KiB);
    for (size_t i = 0; i < blocks.size(); i += 2) free(blocks[i]);
    ck_assert_uint_lt(mapping_count(), 2000);
    malloc_trim(0);
    ck_assert_uint_lt(mapping_count(), 2000);
}

TEST(the_counters_follow_a_block) {
    const auto counter = pinmalloc_counter;
    const Recorder recorder;
    malloc_trim(0);
    const Bytes used = counter(PINMALLOC_USED_BYTES);
    const Bytes released = counter(PINMALLOC_RELEASED_BYTES);
    void* block = memset(valloc(4_MiB), 1, 4_MiB);
    REQUIRE(counter(PINMALLOC_USED_BYTES) == used + 4_MiB);
    free(block);
    REQUIRE(counter(PINMALLOC_USED_BYTES) == used && counter(PINMALLOC_RETAINED_BYTES) >= 4_MiB);
    REQUIRE(counter(PINMALLOC_MAPPED_BYTES) >= used + counter(PINMALLOC_RETAINED_BYTES));
    malloc_trim(0);
    REQUIRE(counter(PINMALLOC_RELEASED_BYTES) >= released + 4_MiB);
    REQUIRE(counter(PINMALLOC_REPORTS) == recorder.count());
    REQUIRE(counter(PINMALLOC_REPORTED_BYTES) == recorder.bytes());
}
