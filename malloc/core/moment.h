#pragma once

#include <optional>

#include "dispatch/dispatcher.h"
#include "malloc/core/caller.h"
#include "malloc/core/host.h"

namespace pinmalloc::heap {

// True if the heap may release while this lives: rules 4 to 6 of the contract. That takes a free or
// a realloc by a `caller` that may. But while nobody listens, every moment is safe.
class Moment : Immovable {
  public:
    explicit Moment(std::optional<Caller> caller = {}) : is_safe_(caller && caller->may_release()) {
        if (!is_safe_ && heap_may_release() && !anyone_watches() && !host.others_listen())
            is_safe_ = static_cast<bool>(unwatched_.emplace());
    }

    explicit operator bool() const { return is_safe_; }

  private:
    bool is_safe_;
    std::optional<Unwatched> unwatched_;
};

}  // namespace pinmalloc::heap
