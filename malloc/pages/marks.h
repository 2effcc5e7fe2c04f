#pragma once

#include <atomic>

#include "malloc/pages/page_map.h"
#include "report/marks.h"

namespace pinmalloc::heap {

// Programs protect, lock and advise the pages of their blocks, and count on free() to unmap them.
// We keep the pages, so we must take the marks off.
class Marks {
  public:
    constexpr explicit Marks(PageMap& map) : map_(&map) {}

    // A flag of our own: the block is to be released when it is freed, as if it had a mark.
    static constexpr std::uint8_t unwanted_flag = 0x40;

    void note(Range range, Mark mark);
    void note_unwanted(Range block) { add(Range::at(block.begin, 1), unwanted_flag); }

    // Returns false if only a release can make these free pages fit for another owner.
    bool remove(Range range) {
        return !any_.load(std::memory_order_relaxed) || find_and_remove(range);
    }

    // In a forked child, maps the pages that MADV_DONTFORK left behind, but for those of large
    // blocks. Slabs hold free blocks too, and a registration may have grown over retained pages.
    void mend_after_fork() const;

  private:
    void add(Range range, std::uint8_t flags);
    bool find_and_remove(Range range);

    PageMap* map_;
    std::atomic<bool> any_{false};
};

}  // namespace pinmalloc::heap
