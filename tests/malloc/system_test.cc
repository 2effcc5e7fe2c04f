// Where the heap maps memory, and which of it gets huge pages, as the kernel sees it.
#include <sys/mman.h>

#include <cstring>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "base/lockable.h"
#include "malloc/system/address_space.h"
#include "malloc/system/huge_pages.h"
#include "malloc/system/os.h"
#include "tests/support/choices.h"
#include "tests/support/process.h"
#include "tests/support/test.h"

using namespace pinmalloc;
using namespace pinmalloc::heap;

namespace {

constexpr Bytes grain = 64_KiB;

void skip_unless_hints_are_honoured() {
    AddressSpace space;
    const Range range = space.map(grain, grain);
    if (range.end != space.frontier()) test::skip("the heap's address is taken, or not granted");
    REQUIRE(os::unmap(range));
}

void give_back(AddressSpace& space, Range range) {
    REQUIRE(os::unmap(range));
    space.note_unmapped(range);
}

bool wants_huge_pages(Address address) {
    std::ifstream maps("/proc/self/smaps");
    Range range;
    for (std::string line; getline(maps, line);) {
        char* dash = nullptr;
        const Address begin = strtoull(line.c_str(), &dash, 16);
        if (*dash == '-') range = {begin, strtoull(dash + 1, nullptr, 16)};
        if (line.starts_with("VmFlags:") && range.contains(address)) {
            return line.find(" hg") != std::string::npos;
        }
    }
    return false;
}

// A program whose heap grows, and which touches a part of each new block.
class GrowingProgram {
  public:
    GrowingProgram() {
        test::forbid_huge_pages();
        if (lockable_bytes() < 1_GiB) test::skip("with so little lockable memory, there are none");
    }

    // Returns how much of the block was to get huge pages.
    Bytes grow(Bytes size, Bytes touched_per_frame) {
        const Range block = space_.map(size, huge_page_size);
        using Kind = HugePages::Kind;
        const Range huge = huge_pages_.choose(
            {block, block, size < HugePages::big_block ? Kind::shares_frames : Kind::big,
             total_ += size});
        for (Address at = block.begin; at < block.end; at += huge_page_size) {
            memset(pointer_to(at), 1, touched_per_frame);
        }
        return huge.size();
    }

  private:
    AddressSpace space_;
    HugePages huge_pages_;
    Bytes total_ = 0;
};

}  // namespace

TEST_WITH(mappings_fill_the_lowest_hole_that_fits_and_holes_join, 3, 60) {
    skip_unless_hints_are_honoured();
    test::Choices choices(round);
    AddressSpace space;
    std::vector<Range> mapped{space.map(grain, grain)};  // In order. The first one stays.
    for (int step = 0; step < 3000; ++step) {
        if (mapped.size() > 1 + choices.below(200)) {
            const auto victim = mapped.begin() + 1 + choices.below(mapped.size() - 1);
            give_back(space, *victim);
            mapped.erase(victim);
        } else {
            const Bytes size = choices.magnitude(5) * grain;
            const auto fits = [&](Range a, Range b) { return b.begin - a.end >= size; };
            auto before = std::adjacent_find(mapped.begin(), mapped.end(), fits);
            if (before == mapped.end()) --before;
            const Range expected = Range::at(before->end, size);
            REQUIRE(space.map(size, grain) == expected && os::is_mapped(expected.end - 1));
            mapped.insert(before + 1, expected);
        }
        std::size_t holes = 0;
        for (std::size_t i = 1; i < mapped.size(); ++i)
            holes += mapped[i - 1].end != mapped[i].begin;
        REQUIRE(space.hole_count() == holes);
        REQUIRE(space.frontier() == mapped.back().end);
    }
}

TEST(a_strangers_mapping_in_the_way_is_left_alone) {
    skip_unless_hints_are_honoured();
    AddressSpace space;
    const Address next = space.map(grain, grain).end;
    REQUIRE(map_pages(next, grain) == next);
    *pointer_to<int>(next) = 1;
    const Range detour = space.map(2 * grain, grain);
    REQUIRE(detour.size() == 2 * grain && detour.begin % grain == 0 && !detour.contains(next));
    REQUIRE(*pointer_to<int>(next) == 1 && space.map(grain, grain).begin == next + 2 * grain);
}

TEST(a_refused_mapping_claims_no_addresses) {
    AddressSpace space;
    space.map(grain, grain);
    const Address frontier = space.frontier();
    REQUIRE(space.map(Bytes{1} << 60, grain).empty() && space.frontier() == frontier);
}

TEST(holes_past_the_limit_are_forgotten) {
    skip_unless_hints_are_honoured();
    AddressSpace space;
    const Range all = space.map((2 * AddressSpace::most_holes + 9) * grain, grain);
    for (Address at = all.begin + grain; at < all.end; at += 2 * grain) {
        give_back(space, Range::at(at, grain));
    }
    REQUIRE(space.hole_count() == AddressSpace::most_holes &&
            space.map(grain, grain).begin == all.begin + grain);
}

TEST(a_gap_is_kept_for_the_mapping_before_it_until_that_goes) {
    skip_unless_hints_are_honoured();
    AddressSpace space;
    const Range first = space.map(grain, grain, 8 * grain);
    REQUIRE(space.map(grain, grain).begin == first.end + 8 * grain);
    REQUIRE(space.map_at(first.end, 9 * grain, 9 * grain).empty());
    const Range more = space.map_at(first.end, grain, 2 * grain);
    REQUIRE(more == Range::at(first.end, 2 * grain));
    give_back(space, first.hull(more));
    REQUIRE(space.map(9 * grain, grain).begin == first.begin);
}

TEST_WITH(a_table_keeps_its_entries_wherever_they_lie, 3, 60) {
    test::Choices choices(round);
    const Address base = AddressSpace().map(grain, grain).begin;
    AddressTable<Address, 14> table(0);
    REQUIRE(table.get(base) == 0 && table.cover(Range::at(base, grain)));
    // A stranger's mapping is in the way of the flat array.
    if (round != 0) map_pages(align_down(base - 4_GiB, page_size()) + 64_KiB * round, grain);
    std::map<Address, Address> model;
    for (int step = 0; step < 200; ++step) {
        const Address at =
            choices.one_in(8) ? choices.magnitude(33) << 14 : base + choices.magnitude(16) * 16_KiB;
        REQUIRE(table.cover(Range::at(at, 16_KiB)));
        table.set(at, model[at] = step + 1);
    }
    for (const auto& [at, value] : model) {
        REQUIRE(table.get(at + 100) == value &&
                (model.contains(at + 16_KiB) || table.get(at + 16_KiB) == 0));
        Bytes covered = 0;
        table.for_each_covered(Range::at(at, 16_KiB), [&](Range part) { covered += part.size(); });
        REQUIRE(covered == 16_KiB);
    }
    REQUIRE(table.get(0) == 0 && table.get(UINTPTR_MAX) == 0);
}

TEST(advice_reaches_the_kernel_and_can_be_repeated) {
    const Range mapping = AddressSpace().map(3 * huge_page_size, huge_page_size);
    const Range middle = Range::at(mapping.begin + huge_page_size, huge_page_size);
    if (!os::advise(mapping, MADV_HUGEPAGE) || !wants_huge_pages(mapping.begin))
        test::skip("this kernel has no transparent huge pages");
    FrameAdvice advice;
    REQUIRE(advice.add_mapping(mapping));
    advice.set(middle, true);
    for (int pass = 0; pass < 2; ++pass) {
        REQUIRE(!wants_huge_pages(mapping.begin) && wants_huge_pages(middle.begin) &&
                !wants_huge_pages(middle.end));
        REQUIRE(os::map_afresh(mapping));
        advice.repeat(mapping);
    }
}

TEST(huge_pages_follow_how_densely_the_program_uses_memory) {
    GrowingProgram program;
    for (int i = 0; i < 4; ++i) REQUIRE(program.grow(2_MiB, 512_KiB) == 0);
    REQUIRE(program.grow(2_MiB, huge_page_size) == 0);
    Bytes huge = 0;
    for (int i = 0; i < 50; ++i) huge += program.grow(2_MiB, huge_page_size);
    REQUIRE(huge >= 90_MiB);
    huge = 0;
    for (int i = 0; i < 200; ++i) huge += program.grow(2_MiB, 1);
    REQUIRE(huge <= 48_MiB);
}

TEST(big_blocks_get_huge_pages_on_credit_until_they_prove_sparse) {
    GrowingProgram program;
    REQUIRE(program.grow(32_MiB, 1) == 30_MiB);
    REQUIRE(program.grow(32_MiB, 1) <= 18_MiB);
    REQUIRE(program.grow(32_MiB, huge_page_size) == 0);
    REQUIRE(program.grow(64_MiB, 0) >= 62_MiB);
}

TEST(a_small_heap_gets_no_huge_pages) {
    GrowingProgram program;
    for (int i = 0; i < 2; ++i) REQUIRE(program.grow(huge_page_size, huge_page_size) == 0);
}
