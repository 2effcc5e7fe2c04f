// Where the heap maps memory, and which of it gets huge pages, as the kernel sees it.
#include <sys/mman.h>

#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "malloc/pages/growth.h"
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

// Whole frames that are mapped, and that `huge_pages` knows.
Range frames_for(HugePages& huge_pages, std::size_t count) {
    const Bytes size = count * frame_size;
    const Range frames = Range::at(align_up(map_pages(0, size + frame_size), frame_size), size);
    if (!os::advise(frames, MADV_HUGEPAGE) || !wants_huge_pages(frames.begin) ||
        huge_page_mode() != HugePageMode::on_advice)
        test::skip("this kernel does not give transparent huge pages on advice");
    huge_pages.learn_system();
    REQUIRE(huge_pages.cover(frames));
    huge_pages.repeat(frames);
    return frames;
}

}  // namespace

TEST_WITH(mappings_fill_the_lowest_hole_that_fits_and_holes_join, 3, 60) {
    test::Choices choices(round);
    AddressSpace space;
    std::vector<Range> mapped{space.claim(grain, grain)};  // In order. The first one stays.
    for (int step = 0; step < 3000; ++step) {
        if (mapped.size() > 1 + choices.below(200)) {
            const auto victim = mapped.begin() + 1 + choices.below(mapped.size() - 1);
            space.give_back(*victim);
            mapped.erase(victim);
        } else {
            const Bytes size = choices.magnitude(5) * grain;
            const auto fits = [&](Range a, Range b) { return b.begin - a.end >= size; };
            auto before = std::adjacent_find(mapped.begin(), mapped.end(), fits);
            if (before == mapped.end()) --before;
            const Range expected = Range::at(before->end, size);
            REQUIRE(space.claim(size, grain) == expected);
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
    static constinit PageMap map;
    Growth growth(map);
    const Address next = growth.grow(grain, 0).range.end;
    if (map_pages(next, grain) != next) test::skip("the heap's address is taken, or not granted");
    *pointer_to<int>(next) = 1;
    const Range detour = growth.grow(grain, 0).range;
    REQUIRE(detour.size() >= grain && detour.begin % Pages::size == 0 && !detour.contains(next));
    REQUIRE(*pointer_to<int>(next) == 1 && growth.grow(grain, 0).range.begin == next + frame_size);
}

TEST(a_refused_mapping_claims_no_addresses) {
    static constinit PageMap map;
    Growth growth(map);
    const Address next = growth.grow(grain, 0).range.end;
    if (os::is_mapped(next) || next % frame_size != 0)
        test::skip("the heap's address is taken, or not granted");
    REQUIRE(growth.grow(Bytes{1} << 60, 0).range.empty());
    REQUIRE(growth.grow(grain, 0).range.begin == next);
}

TEST(holes_past_the_limit_are_forgotten) {
    AddressSpace space;
    const Range all = space.claim((2 * AddressSpace::most_holes + 9) * grain, grain);
    for (Address at = all.begin + grain; at < all.end; at += 2 * grain) {
        space.give_back(Range::at(at, grain));
    }
    REQUIRE(space.hole_count() == AddressSpace::most_holes &&
            space.claim(grain, grain).begin == all.begin + grain);
}

TEST(a_gap_is_kept_for_the_mapping_before_it_until_that_goes) {
    AddressSpace space;
    const Range first = space.claim(grain, grain, 8 * grain);
    REQUIRE(space.claim(grain, grain).begin == first.end + 8 * grain);
    REQUIRE(space.claim_at(first.end, 9 * grain, 9 * grain).empty());
    const Range more = space.claim_at(first.end, grain, 2 * grain);
    REQUIRE(more == Range::at(first.end, 2 * grain));
    space.give_back(first.hull(more));
    REQUIRE(space.claim(9 * grain, grain).begin == first.begin);
}

TEST_WITH(a_table_keeps_its_entries_wherever_they_lie, 3, 60) {
    test::Choices choices(round);
    const Address base = AddressSpace().claim(grain, grain).begin;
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

TEST(advice_reaches_the_kernel_and_can_be_repeated_and_taken_back) {
    HugePages huge_pages;
    const Range mapping = frames_for(huge_pages, 3);
    const Range middle = Range::at(mapping.begin + frame_size, frame_size);
    REQUIRE(huge_pages.give(middle));
    for (int pass = 0; pass < 2; ++pass) {
        REQUIRE(!wants_huge_pages(mapping.begin) && wants_huge_pages(middle.begin) &&
                !wants_huge_pages(middle.end));
        REQUIRE(os::map_afresh(mapping));
        huge_pages.repeat(mapping);
    }
    const Range across{mapping.begin + grain, middle.begin + grain};
    REQUIRE(huge_pages.without_partial(across) == (Range{across.begin, middle.begin}));
    huge_pages.take_back(across);
    REQUIRE(!wants_huge_pages(middle.end - 1) && huge_pages.without_partial(across) == across);
}

TEST(frames_of_alternating_advice_take_a_bounded_number_of_mappings) {
    HugePages huge_pages;
    const Range mapping = frames_for(huge_pages, 10'000);
    for (Address at = mapping.begin; at < mapping.end; at += 2 * frame_size)
        huge_pages.give(Range::at(at, frame_size));
    ck_assert_uint_lt(test::mapping_count(), 9000);
}
