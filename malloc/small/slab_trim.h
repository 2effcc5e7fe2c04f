#pragma once

#include <optional>
#include <span>

#include "base/attributes.h"
#include "malloc/small/size_classes.h"
#include "malloc/system/residency.h"

namespace pinmalloc::heap {

// One call of malloc_trim, as it releases the pages between live small blocks.
class SlabTrim : Immovable {
  public:
    SlabTrim() { on_this_thread_ = this; }
    ~SlabTrim() { on_this_thread_ = nullptr; }

    // What a handler frees must wait for a later call, so this one spares those size classes.
    static void note_freed(std::span<const Address> blocks) {
        if (on_this_thread_ != nullptr) [[unlikely]]
            on_this_thread_->spare_if_in_handler(blocks);
    }
    bool spares(SizeClass size_class) const { return spared_[size_class]; }

    // Releasing untouched pages would gain nothing, and every trim would report them again.
    bool any_is_touched(Range pages);
    bool has_pins();

  private:
    void spare_if_in_handler(std::span<const Address> blocks);

    static inline PINMALLOC_THREAD_LOCAL SlabTrim* on_this_thread_ = nullptr;
    PerClass<bool> spared_{};
    std::optional<Residency> residency_;
    std::optional<bool> has_pins_;
};

}  // namespace pinmalloc::heap
