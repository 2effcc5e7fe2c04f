// Transparent huge pages make faults ten times cheaper, but turn one touched byte into 2 MiB. A
// frame is the aligned 2 MiB of addresses that one of them would fill.
#pragma once

#include "malloc/system/address_space.h"
#include "malloc/system/address_table.h"

namespace pinmalloc::heap {

// What the kernel has been told about each frame. Page heaps share it: each advises its own frames.
class FrameAdvice {
  public:
    // A new mapping gets small pages, whatever the system's default. False if out of memory.
    bool add_mapping(Range range);
    void remove_mapping(Range range) { record(range, false); }

    // For whole frames. It may do nothing, if that would take too many kernel mappings.
    void set(Range frames, bool huge);
    // Tells the kernel again, after these addresses were mapped afresh.
    void repeat(Range range) const;

  private:
    // How many more places there would be where the advice changes.
    long borders_added(Range range, bool huge) const;
    void record(Range range, bool huge);

    AddressTable<bool, 21> huge_{0};
    std::atomic<long> borders_{0};
};

// Decides which frames get huge pages, as they come into use. Now and then one stays on small
// pages, as a probe. A probe that the program fills earns credit for more huge pages, and one that
// it touches sparsely cancels the credit. So a wrong guess costs no more than the credit.
class HugePages {
  public:
    // Programs treat these differently, so each has its own probes and credit.
    enum class Kind : std::uint8_t { shares_frames, big, big_zeroed };
    static constexpr Bytes big_block = 4_MiB;

    struct Request {
        Range pages;   // What is being handed out.
        Range frames;  // The untouched frames that begin in there.
        Kind kind;
        Bytes heap_size;  // In use.
    };

    // Returns the part of the frames that should get huge pages.
    Range choose(const Request& request);
    // Reads the probes in `range`, while they still can be.
    void before_release(Range range);

    // The process has moved to another machine.
    static void forget_system();

  private:
    static constexpr Bytes first_credit = 48_MiB;  // Of big blocks.

    struct Evidence {
        Range probe;
        Bytes touched = 0;   // Of the probe, when it was last read.
        unsigned looks = 0;  // That found it untouched.
        Bytes credit = 0;
        Bytes unproven = 0;  // Handed out since the last probe that was full.
        Bytes proven = 0;
        bool sparse = false;
    };

    void read_probe(Kind kind, Range pages_in_making);

    std::array<Evidence, 3> evidence_{
        {{}, {.probe = {}, .credit = first_credit}, {.probe = {}, .credit = first_credit}}};
    Bytes heap_size_ = 0;
    Bytes lockable_ = 0;
};

}  // namespace pinmalloc::heap
