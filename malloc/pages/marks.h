#pragma once

#include <atomic>

#include "dispatch/marks.h"
#include "malloc/pages/page_map.h"
#include "malloc/system/huge_pages.h"

namespace pinmalloc::heap {

// Programs protect, lock and advise the pages of their blocks, and count on free() to unmap them.
// We keep the pages, so we must take the marks off.
class Marks {
  public:
    constexpr Marks(PageMap& map, const HugePages& huge_pages)
        : map_(&map), huge_pages_(&huge_pages) {}

    void note(Range range, Mark mark);
    bool may_have(Range range) const {
        const Range marked = marked_.get();
        return range.begin < marked.end && marked.begin < range.end;
    }
    bool any(Range range) const {
        return may_have(range) && flags_in(range) != PageMap::mapped_flag;
    }

    // Returns false if only a release can make these free pages fit for another owner. Unless
    // `may_release`, they keep a mark that glibc would leave and that harms no contents. Hold no
    // lock.
    bool remove(Range range, bool may_release) {
        return !may_have(range) || undo(range, may_release);
    }

    // In a forked child, maps the pages that MADV_DONTFORK left behind, but for those of large
    // blocks. Slabs hold free blocks too, and a registration may have grown over retained pages.
    void mend_after_fork() const;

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
    bool undo(Range range, bool may_release);

    PageMap* map_;
    const HugePages* huge_pages_;
    Hull marked_;
    Relaxed<bool> any_kept_from_forks_;
};

}  // namespace pinmalloc::heap
