#pragma once

#include <array>

#include "malloc/pages/pages.h"
#include "malloc/system/sample.h"

namespace pinmalloc::heap {

// What a span is for.
enum class Use : std::uint8_t {
    full_slab,  // Its blocks are so short that glibc's headers would touch every page.
    slab,
    growing,
    plain,
    zeroed,
};

// Guesses which blocks the program will fill. Only those may get pages that are resident before
// they are touched: huge pages, and retained ones that are on loan. Blocks of one use and of about
// one size are a kind, which has one sample at a time. Pure policy: its caller reads the samples.
//
// Bounds. A kind is trusted for as many live pages as have proved dense, and for one step more.
// Kinds that have proved nothing share a stake of huge pages, and one that has no live block may
// inherit what is retained then.
class Density {
  public:
    using Kind = std::uint8_t;

    static constexpr Pages step = Pages::in(16_MiB);
    static constexpr Pages first_stake = Pages::in(22_MiB);

    struct Guess {
        bool is_dense = false;
        bool is_sparse = false;  // It can also be neither.
        bool may_inherit = false;
        Pages huge;  // How many of its fresh pages may be huge.
    };

    static Kind kind_of(Use use, Pages pages);
    static bool is_of_blocks(Kind kind) { return kind >= static_cast<Kind>(Use::growing); }

    // Before guess(): a kind whose sample should be read now, or else `none`.
    static constexpr Kind none = 0;
    Kind in_question(Kind kind, Pages pages) const;
    // `is_eager` stakes huge pages on a kind however few of its pages are live.
    Guess guess(Kind kind, Pages pages, Pages retained, bool is_eager = false);
    void note_huge(Kind kind, Pages pages) {
        kinds_[kind].staked += pages;
        staked_ += pages;
    }

    void add_live(Kind kind, Pages pages);
    void remove_live(Kind kind, Range range);

    bool wants_sample(Kind kind) const;
    void watch(Kind kind, const Sample& sample, Pages block);
    const Sample& sample(Kind kind) const { return kinds_[kind].sample; }
    void cut_sample(Kind kind, Address end) { kinds_[kind].sample.cut_at(end); }
    // Whether a free should have the sample read, since nothing is known of its kind's pages yet.
    bool is_in_doubt(Kind kind) const;
    bool is_sparse(Kind kind) const { return kinds_[kind].is_distrusted(); }
    // The live pages for which nothing vouches, if so many more take the kind to a new peak.
    Pages untrusted_growth(Kind kind, Pages more) const {
        const Record& record = kinds_[kind];
        return record.live + more > record.peak ? record.live - record.trusted : Pages{};
    }
    Pages proved() const { return proved_; }
    bool has_stake(Kind kind) const { return static_cast<bool>(kinds_[kind].staked); }
    // Such blocks keep coming back, and need not be searched for what to clear.
    bool is_sparse_by_habit(Kind kind) const {
        return kinds_[kind].sparse_in_a_row > 2 && kind < kind_of(Use::zeroed, {});
    }

    // A live block may yet be filled, so only its own free proves it sparse at once.
    enum class Occasion : std::uint8_t { allocation, other_free, own_free };
    void judge(Kind kind, Sample::Reading reading, Occasion occasion);

  private:
    enum class Verdict : std::uint8_t {
        unknown,
        doubted,  // A block has stayed unused while many more were made.
        sparse,
        dense,
    };
    static constexpr std::size_t octaves = 16;

    struct Record {
        // Half, since a block may be twice as long as the last of its kind.
        bool covers(Pages pages, Pages level) const { return live + pages / 2 <= level; }

        bool is_distrusted() const {
            return verdict == Verdict::doubted || verdict == Verdict::sparse;
        }

        Pages live;
        Pages peak;  // Since the last verdict.
        Pages trusted;
        Pages inheritance;  // The level up to which it may inherit without a verdict.
        Pages staked;
        Pages until_due;  // To be handed out before the sample is read, or the next one taken.
        Pages block;      // The sample's.
        Sample sample;
        Verdict verdict = Verdict::unknown;
        bool uses_zeros = false;  // It touches pages and leaves them zero, which no contents show.
        bool was_read = false;    // Since the last block was handed out.
        std::uint8_t looks = 0;   // At this sample, which found it unused.
        std::uint8_t patience = 0;
        std::uint8_t sparse_in_a_row = 0;
    };

    void trust(Kind kind, Occasion occasion);
    void distrust(Kind kind, Verdict verdict);
    template <typename Visit>
    void for_each_unknown_neighbour(Kind kind, Visit visit);

    Pages staked_;  // And not proved dense since.
    Pages proved_;  // The most live pages that were known to be dense.
    std::array<Record, static_cast<std::size_t>(Use::plain) + 2 * octaves> kinds_{};
};

}  // namespace pinmalloc::heap
