#pragma once

#include <atomic>

#include "dispatch/marks.h"
#include "malloc/pages/page_map.h"

namespace pinmalloc::heap {

// Programs protect, lock and advise the pages of their blocks, and count on free() to unmap them.
// We keep the pages, so we must take the marks off.
class Marks {
  public:
    constexpr explicit Marks(PageMap& map) : map_(&map) {}

    void note(Range range, Mark mark);
    // Has the block released when it is freed, if the heap may.
    void note_unwanted(Range block) {
        if (releases_allowed) note(Range::at(block.begin, 1), Mark::placement);
    }

    bool any(Range range) const { return flags_in(range) != PageMap::mapped_flag; }

    // Returns false if only a release can make these free pages fit for another owner.
    bool remove(Range range) { return !range.overlaps(marked_.get()) || find_and_remove(range); }

    // In a forked child, maps the pages that MADV_DONTFORK left behind, but for those of large
    // blocks. Slabs hold free blocks too, and a registration may have grown over retained pages.
    void mend_after_fork() const;

    Relaxed<bool> releases_allowed{true};

  private:
    // Holds every range that was ever added.
    class Hull {
      public:
        Range get() const {
            return {begin_.load(std::memory_order_relaxed), end_.load(std::memory_order_relaxed)};
        }
        void add(Range range);

      private:
        std::atomic<Address> begin_{UINTPTR_MAX};
        std::atomic<Address> end_{0};
    };

    std::uint8_t flags_in(Range range) const;
    bool find_and_remove(Range range);

    PageMap* map_;
    Hull marked_;
    Hull kept_from_forks_;
};

}  // namespace pinmalloc::heap
