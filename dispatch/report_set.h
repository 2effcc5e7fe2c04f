#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>

#include "base/guards.h"
#include "dispatch/dispatcher.h"

namespace pinmalloc {

// The reports of one call, which may release any number of ranges. Handlers hear of each as it is
// added, and of its end when the set goes. Does not use the heap.
class ReportSet : Immovable {
  public:
    ReportSet() {}  // NOLINT(modernize-use-equals-default): leaves the storage untouched
    ~ReportSet() {
        bracket_for_the_rest_.reset();
        while (count_ > 0) std::destroy_at(place(--count_));
        if (overflow_ != nullptr) unmap_overflow();
    }

    // Skips an empty range, and one that the heap has already reported.
    void add(Range range, Whom whom = Whom::all);

    // For a call that is a cancellation point: being cancelled would leave the reports open.
    void forbid_cancellation() {
        if (!no_cancellation_) no_cancellation_.emplace();
    }

    bool empty() const { return count_ == 0; }

  private:
    static constexpr std::size_t inline_capacity = 4;

    Report* place(std::size_t index) {
        return index < inline_capacity ? reinterpret_cast<Report*>(storage_.data()) + index
                                       : overflow_ + (index - inline_capacity);
    }
    bool make_room();
    void unmap_overflow();

    std::size_t count_ = 0;
    Report* overflow_ = nullptr;
    std::optional<NoCancellation> no_cancellation_;
    std::optional<Report> bracket_for_the_rest_;  // For those that find no room.
    alignas(Report) std::array<std::byte, inline_capacity * sizeof(Report)> storage_;
};

}  // namespace pinmalloc
