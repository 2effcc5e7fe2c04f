#pragma once

#include <array>
#include <atomic>

#include "base/units.h"

namespace pinmalloc::profile {

// Chooses the samples, in two rounds. In each, marks lie at random gaps in a stream of bytes, and a
// block with a mark stands for the gap that follows it. So a stream is measured to within one gap.
//
// The first round's streams are the threads', and its gaps are short, since a mark there costs only
// a slow path. The second thins its marks out, and has a stream for each place that calls the heap.
// So a function that holds memory is measured well, however much others allocate and free
// meanwhile.
//
// It needs no lock. Each function returns the bytes that a block stands for, which are mostly 0.
class Lottery {
  public:
    // `ration` is the thread's distance to its next mark, or 0 if it has none yet.
    static Bytes first_round(Bytes size, Bytes& ration);

    // For a block that stands for `weight` so far.
    Bytes second_round(Bytes weight, const void* caller, Bytes size, Bytes interval);

  private:
    std::array<std::atomic<Bytes>, 4096> distances_{};
};

}  // namespace pinmalloc::profile
