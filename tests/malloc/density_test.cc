// The guess of which blocks will be filled: the policy alone, and samples of real pages.
#include "malloc/pages/density.h"

#include <sys/mman.h>

#include <cstring>
#include <utility>
#include <vector>

#include "base/pool.h"
#include "malloc/system/residency.h"
#include "tests/support/process.h"
#include "tests/support/test.h"

using namespace pinmalloc;
using namespace pinmalloc::heap;

namespace {

using Occasion = Density::Occasion;
using Reading = Sample::Reading;

constexpr Pages mib(std::size_t count) { return Pages::in(count * 1_MiB); }

// Drives the policy as the heap does. A block has addresses, but no memory.
class Program {
  public:
    struct Block {
        Range range;
        Density::Kind kind;
        Density::Guess guess;
    };

    // `use` is what a sample of untouched pages would show.
    Block allocate(Pages pages, Reading use, Pages retained = {}) {
        const Density::Kind kind = Density::kind_of(Use::plain, pages);
        if (const auto asked = policy_.in_question(kind, pages)) read(asked, Occasion::allocation);
        const Block block{Range::at(next_, pages.bytes()), kind,
                          policy_.guess(kind, pages, retained)};
        next_ += pages.bytes();
        policy_.add_live(kind, pages);
        if (!block.guess.is_dense) policy_.note_huge(kind, block.guess.huge);
        if (policy_.wants_sample(kind)) {
            Sample sample(block.range);
            if (block.guess.huge == pages) sample.prepare_resident(true);
            policy_.watch(kind, sample, pages);
            readings_[kind] =
                use == Reading::touched && sample.came_resident() ? Reading::unfinished : use;
        }
        return block;
    }

    // Returns whether its pages may be lent.
    bool free(const Block& block) {
        const Sample& sample = policy_.sample(block.kind);
        if (sample && block.range.contains(sample.range().begin))
            read(block.kind, Occasion::own_free);
        policy_.remove_live(block.kind, block.range);
        if (policy_.is_in_doubt(block.kind)) read(block.kind, Occasion::other_free);
        return !policy_.is_sparse(block.kind);
    }

    // As when a realloc cuts a block down, which reads no sample.
    void cut_down(const Block& block) {
        policy_.remove_live(block.kind, {block.range.begin + 64_KiB, block.range.end});
    }

    bool has_stake(const Block& block) const { return policy_.has_stake(block.kind); }

    void fill_all() { readings_.fill(Reading::written); }

    // Returns how much got huge pages.
    Pages grow(std::size_t count, Pages pages, Reading use) {
        Pages huge;
        for (; count > 0; --count) huge += allocate(pages, use).guess.huge;
        return huge;
    }

  private:
    void read(Density::Kind kind, Occasion occasion) {
        policy_.judge(kind, readings_[kind], occasion);
    }

    Density policy_;
    Address next_ = 1_GiB;
    std::array<Reading, 256> readings_{};
};

Range untouched(Bytes size) {
    test::forbid_huge_pages();
    return Range::at(map_pages(0, size), size);
}

void write_each(Range range, Bytes stride, char value) {
    for (Address at = range.begin; at < range.end; at += stride)
        *pointer_to<volatile char>(at) = value;
}

}  // namespace

TEST_WITH(a_heap_that_grows_densely_gets_huge_pages, 3, 60) {
    const Pages block = std::array{Pages::in(256_KiB), mib(5), mib(100)}[round];
    REQUIRE(Program().grow(mib(4000).count / block.count, block, Reading::written) > mib(3800));
}

TEST_WITH(one_that_turns_sparse_loses_little, 3, 60) {
    const Pages block = std::array{Pages::in(256_KiB), mib(5), mib(100)}[round];
    Program program;
    program.grow(mib(200).count / block.count, block, Reading::written);
    REQUIRE(program.grow(2000, block, Reading::sparse) <= mib(96) + block * 2);
}

TEST(kinds_that_have_proved_nothing_share_one_stake) {
    Program program;
    Pages huge;
    for (std::size_t size = 1; size <= 4096; size *= 2)
        huge += program.grow(20, mib(size), Reading::sparse);
    REQUIRE(huge > mib(8) && huge <= mib(32));
}

TEST(huge_pages_that_nobody_has_judged_are_not_staked_again) {
    Program program;
    const Program::Block first = program.allocate(mib(100), Reading::sparse);
    program.cut_down(first);
    REQUIRE(first.guess.huge && !program.allocate(mib(100), Reading::sparse).guess.huge);
}

// While it lasts, each block of the kind is released when it is freed.
TEST(a_lost_stake_ends_though_its_kind_always_has_live_blocks) {
    Program program;
    std::vector<Program::Block> blocks(16);
    for (Program::Block& block : blocks) block = program.allocate(mib(8), Reading::sparse);
    REQUIRE(program.has_stake(blocks[0]));
    for (Program::Block& block : blocks) {
        program.free(block);
        block = program.allocate(mib(8), Reading::sparse);
    }
    REQUIRE(!program.has_stake(blocks[0]));
}

TEST(an_array_that_doubles_is_judged_by_its_predecessor) {
    Program program;
    Program::Block array = program.allocate(mib(8), Reading::written);
    for (std::size_t size = 16; size <= 4096; size *= 2) {
        const Program::Block longer = program.allocate(mib(size), Reading::written);
        REQUIRE(longer.guess.huge == mib(size));
        program.free(std::exchange(array, longer));
    }
}

TEST(only_what_was_used_densely_is_lent) {
    Program program;
    for (int i = 0; i < 20; ++i) {
        REQUIRE(program.free(program.allocate(mib(64), Reading::written)));
        const Program::Block sparse = program.allocate(mib(256), Reading::sparse, mib(64));
        REQUIRE(!program.free(sparse) && (i == 0 || !sparse.guess.may_inherit));
    }
}

TEST(blocks_that_are_filled_once_all_are_made_are_trusted_from_the_second_round) {
    Program program;
    std::vector<Program::Block> blocks(1000);
    for (int step = 0; step < 5; ++step) {
        for (Program::Block& block : blocks)
            block = program.allocate(mib(1), Reading::unfinished, mib(1000 * (step == 0)));
        program.fill_all();
        for (const Program::Block& block : blocks)
            REQUIRE(program.free(block) &&
                    (step == 0 ? block.guess.may_inherit : block.guess.is_dense));
    }
}

TEST(a_kind_that_turns_dense_is_trusted_again) {
    Program program;
    for (int i = 0; i < 500; ++i) program.free(program.allocate(mib(64), Reading::sparse));
    for (int i = 0; i < 100; ++i) program.free(program.allocate(mib(64), Reading::written));
    REQUIRE(program.allocate(mib(64), Reading::written).guess.is_dense);
}

TEST(a_block_that_is_filled_with_zeros_stays_trusted) {
    Program program;
    for (int i = 0; i < 50; ++i) REQUIRE(program.free(program.allocate(mib(64), Reading::touched)));
}

TEST(sparse_blocks_that_live_on_seldom_inherit_from_dense_ones_of_their_kind) {
    Program program;
    int heirs = 0;
    for (int step = 0; step < 1000; ++step) {
        program.free(program.allocate(mib(64), Reading::written));
        heirs += program.allocate(mib(64), Reading::sparse, mib(64)).guess.may_inherit ? 1 : 0;
    }
    ck_assert_int_le(heirs, 8);
}

TEST_WITH(a_sample_tells_how_untouched_pages_were_used, 3, 60) {
    if (!Residency().is_known()) test::skip("/proc/self/pagemap cannot be read");
    const Range block = untouched(std::array{1_MiB, 3_MiB, 20_MiB}[round]);
    const Sample sample(block);
    REQUIRE(sample.read() == Reading::unfinished);
    write_each(block, 256_KiB, 1);
    REQUIRE(sample.read() == Reading::sparse || page_size() > 4_KiB);
    write_each(block, 4_KiB, 0);
    REQUIRE(sample.read() == Reading::touched);
    write_each(block, 4_KiB, 1);
    REQUIRE(sample.read() == Reading::written);
}

TEST(and_how_resident_ones_were_even_with_zeros) {
    if (!Residency().is_known()) test::skip("/proc/self/pagemap cannot be read");
    const Range block = untouched(1_MiB);
    write_each(block, 4_KiB, 1);
    Sample sample(block);
    sample.prepare_resident(false);
    write_each(Range::at(block.begin, block.size() / 8), 4_KiB, 1);
    REQUIRE(sample.read() == Reading::sparse);
    write_each(Range::at(block.begin, block.size() / 2), 4_KiB, 1);
    REQUIRE(sample.read() == Reading::unfinished);
    write_each(block, 4_KiB, 0);
    REQUIRE(sample.read() == Reading::written);
    REQUIRE(mprotect(block.pointer(), block.size(), PROT_NONE) == 0 &&
            sample.read() == Reading::unfinished);
}
