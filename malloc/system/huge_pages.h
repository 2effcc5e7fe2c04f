#pragma once

#include "base/huge_page_mode.h"
#include "malloc/system/address_space.h"
#include "malloc/system/address_table.h"

namespace pinmalloc::heap {

// Tells the kernel which frames may have transparent huge pages, and remembers it. Those make
// faults ten times cheaper, but turn one touched byte into 2 MiB, so a frame has small pages until
// it is given huge ones. Only cover() and the questions may be called under a lock.
class HugePages {
  public:
    // For a new mapping. False if out of memory.
    bool cover(Range range) { return huge_.cover(range); }
    static void advise_new(Range range);
    // Tells the kernel again.
    void repeat(Range range) const;

    // For whole frames that are untouched. Returns false if the process is to go without.
    bool give(Range frames);
    // For every frame that these pages lie in, or khugepaged would fill them in after a release.
    void take_back(Range pages);

    // As far as give() has found out.
    bool are_possible(Bytes size) const { return size > too_short_; }
    bool are_given_to_all() const { return mode_ == HugePageMode::always; }
    // `range`, less its ends where those are a part of a huge page.
    Range without_partial(Range range) const;

    // Whether any of them may be pinned. Hold no lock.
    bool may_be_pinned() const;

    // The process has or may make an io_uring. If it may lock little, huge pages end, and are
    // split.
    void note_ring();
    // Once, and again on another machine.
    void learn_system();
    bool knows_system() const { return knows_system_; }
    void forget_system() { knows_system_ = false; }

  private:
    long borders_added(Range frames, bool huge) const;
    bool set(Range frames, bool huge);
    bool spare_rings();

    AddressTable<bool, 21> huge_{0};
    std::atomic<long> borders_{0};  // Between frames of different advice.
    std::atomic<Bytes> given_{0};
    Relaxed<HugePageMode> mode_;
    Relaxed<bool> knows_system_;
    Relaxed<bool> has_ring_;
    Relaxed<Bytes> too_short_;
};

}  // namespace pinmalloc::heap
