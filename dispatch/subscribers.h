// The handlers of releases.
#pragma once

#include <pinmalloc/pinmalloc.h>

#include "base/failure.h"
#include "base/guards.h"
#include "base/units.h"
#include "dispatch/watchers.h"

namespace pinmalloc {

struct ThreadRecord;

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

inline bool anyone_subscribed() { return is_watching(Watcher::handlers); }

// True if nobody watches. Nobody can subscribe while such a one lives, so a release needs no safe
// moment meanwhile. The thread must wait for nothing that a subscriber could hold.
class Unwatched : Immovable {
  public:
    Unwatched();
    ~Unwatched();
    explicit operator bool() const { return holds_; }

  private:
    bool holds_;
};

// Subscribers are numbered as they come, from 1.
struct Serials {
    std::uint64_t oldest;
    std::uint64_t newest;
};
std::uint64_t newest_subscriber();

// Which of them are told.
enum class Whom { all, not_classic, those_with_after };

// Returns whether any of them has a function for after the release.
bool tell_before(Range range, Serials serials, Whom whom, ThreadRecord& own);
void tell_after(Range range, Serials serials, ThreadRecord& own);

void unlock_subscribers_in_child();

}  // namespace pinmalloc
