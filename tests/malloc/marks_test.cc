// What a program did to a block's pages must not reach their next owner.
#include <sys/mman.h>

#include <optional>

#include "tests/support/blocks.h"
#include "tests/support/concurrency.h"
#include "tests/support/process.h"
#include "tests/support/recorder.h"

using namespace pinmalloc;
using namespace test;

namespace {

constexpr std::array large_sizes{256_KiB, 1_MiB, 4_MiB};

// Writes to new blocks until they add up to more than can have been retained. Returns them.
std::vector<char*> take_over_the_pages(Bytes size) { return allocate_many(16_MiB, size); }

void advise(const char* block, Bytes size, int advice) {
    const Range pages = inner_pages(block, size);
    REQUIRE(madvise(pages.pointer(), pages.size(), advice) == 0);
}

void protect_a_page_at(const char* address, int protection) {
    REQUIRE(mprotect(inner_pages(address, 2 * page_size()).pointer(), page_size(), protection) ==
            0);
}

// Marks must be seen whether or not a handler is registered, and whichever way the pages go.
struct Variant {
    static constexpr int count = 4;

    explicit Variant(int round) : trims(round / 2 == 1) {
        if (round % 2 == 1) recorder.emplace();
    }

    void free_block(void* block) const {
        free(block);
        if (trims) malloc_trim(0);
    }

    bool trims;
    std::optional<Recorder> recorder;
};

}  // namespace

TEST_WITH(a_child_never_gets_free_pages_that_were_kept_from_it, Variant::count, 60) {
    const Variant variant(round);
    for (const Bytes size : large_sizes) {
        char* block = allocate_filled(size);
        advise(block, size, MADV_DONTFORK);
        variant.free_block(block);
        ck_assert_int_eq(status_of_child([&] { take_over_the_pages(size); }), 0);
    }
}

// As when a cache widens a registration over a block that has been freed.
TEST(nor_does_it_get_pages_that_were_marked_while_retained) {
    char* block = allocate_filled(1_MiB);
    const char* freed = hidden(block);
    free(block);
    advise(freed, 1_MiB, MADV_DONTFORK);
    ck_assert_int_eq(status_of_child([&] { take_over_the_pages(1_MiB); }), 0);
}

TEST_WITH(a_child_that_has_lost_the_links_of_free_blocks_stays_inside_their_slabs, 2, 60) {
    const Bytes size = page_size();
    std::vector<char*> blocks(256);  // So many that blocks then leave their slabs one by one.
    for (char*& block : blocks) block = static_cast<char*>(valloc(size));
    for (size_t i = 0; i < blocks.size(); ++i) {
        memset(blocks[i], 2, size);
        if (i % 4 == 0) continue;
        advise(blocks[i], size, round == 0 ? MADV_DONTFORK : MADV_WIPEONFORK);
        free(std::exchange(blocks[i], nullptr));
    }
    const int status = status_of_child([&] {
        allocate_many(1024 * size, size);
        for (const char* block : blocks) REQUIRE(block == nullptr || all_bytes_are(2, block, size));
    });
    ck_assert_int_eq(status, 0);
}

TEST(nor_does_it_get_such_pages_from_a_slab) {
    std::array<void*, 64> blocks{};
    for (void*& block : blocks) {
        block = valloc(page_size());
        advise(static_cast<char*>(block), page_size(), MADV_DONTFORK);
    }
    for (void* block : blocks) free(block);
    const int status = status_of_child([] {
        for (int i = 0; i < 256; ++i) memset(valloc(page_size()), 1, page_size());
    });
    ck_assert_int_eq(status, 0);
}

TEST(a_child_may_free_a_block_that_was_kept_from_it) {
    char* block = allocate_filled(1_MiB);
    advise(block, 1_MiB, MADV_DONTFORK);
    const int status = status_of_child([&] {
        free(block);
        take_over_the_pages(1_MiB);
    });
    ck_assert_int_eq(status, 0);
}

TEST_WITH(a_child_inherits_the_blocks_of_the_next_owner, Variant::count, 60) {
    const Variant variant(round);
    for (const int advice : {MADV_DONTFORK, MADV_WIPEONFORK}) {
        char* marked = allocate_filled(1_MiB);
        advise(marked, 1_MiB, advice);
        variant.free_block(marked);
        const std::vector<char*> blocks = take_over_the_pages(1_MiB);
        const int status = status_of_child([&] {
            for (const char* block : blocks) REQUIRE(all_bytes_are(1, block, 1_MiB));
        });
        ck_assert_int_eq(status, 0);
    }
}

TEST_WITH(a_guard_page_does_not_reach_the_next_owner, Variant::count, 60) {
    const Variant variant(round);
    for (const Bytes size : large_sizes) {
        for (const int protection : {PROT_NONE, PROT_READ}) {
            char* block = allocate_filled(size);
            protect_a_page_at(block, protection);
            protect_a_page_at(block + size - 2 * page_size(), protection);
            variant.free_block(block);
            std::vector<char*> blocks = take_over_the_pages(size);
            free_all(blocks);
        }
    }
}

TEST(nor_does_one_in_the_tail_that_realloc_cuts_off) {
    char* block = allocate_filled(4_MiB);
    protect_a_page_at(block + 3_MiB, PROT_NONE);
    REQUIRE(all_bytes_are(1, realloc(block, 1_MiB), 1_MiB));
    take_over_the_pages(1_MiB);
}

TEST_WITH(an_mlock_does_not_reach_the_next_owner, Variant::count, 60) {
    const Variant variant(round);
    for (const Bytes size : large_sizes) {
        char* block = allocate_filled(size);
        if (mlock(block, size) != 0) skip("4 MiB cannot be locked");
        REQUIRE(locked_bytes() >= size);
        variant.free_block(block);
        take_over_the_pages(size);
        ck_assert_uint_eq(locked_bytes(), 0);
    }
}

TEST(a_live_neighbour_keeps_its_marks) {
    const std::vector<char*> blocks = allocate_many(3_MiB, 1_MiB);
    const auto lock = [](char* block) {
        if (mlock(block, 1_MiB) != 0) skip("3 MiB cannot be locked");
    };
    lock(blocks[1]);
    // Measured, since an emulator locks in its host's pages.
    const Bytes of_the_neighbour = locked_bytes();
    REQUIRE(of_the_neighbour >= 1_MiB);
    lock(blocks[0]);
    lock(blocks[2]);
    free(blocks[0]);
    free(blocks[2]);
    take_over_the_pages(1_MiB);
    ck_assert_uint_eq(locked_bytes(), of_the_neighbour);
}

TEST(cleaning_a_block_loses_no_pinned_page_unreported) {
    char* block = allocate_filled(1_MiB);
    PinnedPage pinned(block + 512_KiB);
    Recorder recorder;
    recorder.watch(pinned);
    advise(block, 1_MiB, MADV_DONTFORK);
    protect_a_page_at(block, PROT_NONE);
    free(block);
    take_over_the_pages(1_MiB);
    REQUIRE(pinned.fate() == PinnedPage::Fate::kept || pinned.fate() == PinnedPage::Fate::in_time);
}
