// The handlers of releases.
#pragma once

#include <pinmalloc/pinmalloc.h>

#include "base/failure.h"
#include "base/units.h"
#include "report/watchers.h"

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

// Subscribers are numbered as they come, from 1. The two calls reach those up to `newest`, so
// nobody hears the end of a release without its beginning.
std::uint64_t newest_subscriber();
// Returns whether any of them has a function for after the release.
bool tell_before(Range range, std::uint64_t newest, ThreadRecord& own);
void tell_after(Range range, std::uint64_t newest, ThreadRecord& own);

void unlock_subscribers_in_child();

}  // namespace pinmalloc
