// A big block that cannot grow where it is moves by its pages, as under glibc.
#include <sys/mman.h>

#include <optional>

#include "tests/support/blocks.h"
#include "tests/support/concurrency.h"
#include "tests/support/process.h"
#include "tests/support/recorder.h"

using namespace pinmalloc;
using namespace test;

namespace {

constexpr Bytes size = 96_MiB + 12345;

// Each page holds its own offset.
char* numbered_block() {
    allocate(300_KiB);  // So that it begins inside a huge page.
    char* block = allocate(size);
    for (Bytes at = 0; at < size; at += 4_KiB) memcpy(block + at, &at, sizeof at);
    return block;
}

bool is_numbered(const char* block) {
    for (Bytes at = 0; at < size; at += 4_KiB) {
        if (memcmp(block + at, &at, sizeof at) != 0) return false;
    }
    return true;
}

char* force_to_move(char* block) {
    const Address old_address = address_of(block);
    while (address_of(block) == old_address) {
        const Bytes length = malloc_usable_size(block);
        allocate(length);  // Likely to stand in its way.
        block = resize(block, length + length / 2);
    }
    return block;
}

}  // namespace

TEST_WITH(a_big_block_that_moves_does_not_take_its_memory_twice, 2, 60) {
    std::optional<Recorder> recorder;
    if (round == 1) recorder.emplace();
    char* block = numbered_block();
    const Bytes peak = peak_bytes();
    const long faults = page_faults();
    REQUIRE(is_numbered(force_to_move(block)));
    ck_assert_uint_lt(peak_bytes(), peak + 16_MiB);
    ck_assert_int_lt(page_faults() - faults, size / 4_KiB / 8);
}

TEST(its_pages_are_reported_before_they_move) {
    char* block = numbered_block();
    PinnedPage first(block + 8);
    PinnedPage middle(block + size / 2);
    PinnedPage last(block + size - 8);
    Recorder recorder;
    for (PinnedPage* page : {&first, &middle, &last}) recorder.watch(*page);
    REQUIRE(is_numbered(force_to_move(block)));
    REQUIRE(middle.fate() == PinnedPage::Fate::in_time);
    malloc_trim(0);
    for (const PinnedPage* end : {&first, &last})
        REQUIRE(end->fate() == PinnedPage::Fate::in_time || end->fate() == PinnedPage::Fate::kept);
}

TEST(they_stay_where_they_are_while_releases_are_deferred) {
    char* block = numbered_block();
    const PinnedPage page(block + size / 2);
    const Recorder recorder;
    pinmalloc_defer_begin();
    REQUIRE(is_numbered(force_to_move(block)) && recorder.count() == 0 && page.still_there());
    pinmalloc_defer_end();
}

// Each of these also splits the kernel's mapping, across which mremap refuses to work.
TEST_WITH(a_mark_neither_stops_a_move_nor_outlives_the_block, 4, 60) {
    char* block = numbered_block();
    void* part = inner_pages(block + size / 3, 3_MiB).pointer();
    if (round == 0) REQUIRE(mprotect(part, 2_MiB, PROT_READ) == 0);
    if (round == 1) REQUIRE(madvise(part, 2_MiB, MADV_DONTFORK) == 0);
    if (round == 2) REQUIRE(madvise(part, 2_MiB, MADV_WIPEONFORK) == 0);
    if (round == 3 && mlock(part, 2_MiB) != 0) skip("2 MiB cannot be locked");
    const Bytes peak = peak_bytes();
    block = force_to_move(block);
    REQUIRE(is_numbered(block));
    ck_assert_uint_lt(peak_bytes(), peak + 16_MiB);
    stop_all_releases();
    free(block);
    const char* heir = allocate_filled(size);
    ck_assert_uint_eq(locked_bytes(), 0);
    ck_assert_int_eq(status_of_child([&] { REQUIRE(all_bytes_are(1, heir, size)); }), 0);
}

TEST(a_move_takes_few_kernel_mappings_and_leaves_no_addresses_behind) {
    char* block = numbered_block();
    char* in_the_way = allocate(size);
    const std::size_t mappings = mapping_count();
    const Bytes addresses = virtual_bytes();
    REQUIRE(in_the_way > block && resize(block, 2 * size) > in_the_way);
    ck_assert_uint_lt(mapping_count(), mappings + 16);
    ck_assert_uint_lt(virtual_bytes(), addresses + size + size / 2);
}
