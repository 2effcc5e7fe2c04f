#pragma once

#include <optional>

#include "dispatch/dispatcher.h"
#include "malloc/core/caller.h"
#include "malloc/core/host.h"

namespace pinmalloc::heap {

// True if the heap may release while this lives: rules 4 to 6 of the contract. While nobody
// listens, every moment is safe. Otherwise it takes a free or a realloc, and a `caller` that may.
class Moment : Immovable {
  public:
    explicit Moment(std::optional<Caller> caller = {})
        : is_safe_(heap_may_release() &&
                   ((unwatched_ && !host.others_listen()) || (caller && caller->may_release()))) {}

    explicit operator bool() const { return is_safe_; }

  private:
    Unwatched unwatched_;
    bool is_safe_;
};

}  // namespace pinmalloc::heap
