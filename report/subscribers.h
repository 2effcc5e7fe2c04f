// The table of handlers. Calling them takes no lock, so it works in a signal handler, and a handler
// may change the table.
#pragma once

#include <pinmalloc/pinmalloc.h>

#include <cstdint>

#include "base/units.h"
#include "report/failure.h"
#include "report/watchers.h"

namespace pinmalloc::hooks {

struct Subscriber {
    pinmalloc_handler_t* before = nullptr;
    pinmalloc_handler_t* after = nullptr;
    void* context = nullptr;
    // LAM's rules: one at a time whatever the context, and ranges are not rounded to pages.
    bool classic = false;
};

Failure subscribe(const Subscriber& subscriber);

// Returns once no other thread is in the subscriber's functions, even if it was already gone.
Failure unsubscribe(const Subscriber& subscriber);

// One bit for each slot of the table that is in use.
using SlotSet = std::uint64_t;

inline bool anyone_subscribed() { return is_watching(Watcher::handlers); }

// The subscribers of one moment. One that joins later is no part of it, so nobody hears the end of
// a release without its beginning.
class Audience {
  public:
    static Audience now();

    bool empty() const { return slots_ == 0; }
    void tell_before(Range range);
    void tell_after(Range range) const;

  private:
    SlotSet slots_ = 0;
    std::uint64_t newest_serial_ = 0;
};

}  // namespace pinmalloc::hooks
