#include "tests/cache/standalone.h"

#include "base/tally.h"
#include "report/failure.h"
#include "report/subscribers.h"

using namespace pinmalloc;

int pinmalloc_subscribe(pinmalloc_handler_t* before, pinmalloc_handler_t* after, void* context) {
    if (test::subscription_fails) return hooks::to_status({ENOTSUP, "the allocator is unknown"});
    return hooks::to_status(hooks::subscribe({before, after, context}));
}

int pinmalloc_unsubscribe(pinmalloc_handler_t* before, void* context) {
    return hooks::to_status(hooks::unsubscribe({.before = before, .context = context}));
}

unsigned pinmalloc_coverage() { return test::coverage; }

const char* pinmalloc_last_error() { return hooks::last_reason(); }

Tally* pinmalloc_private_tally() { return &process_tally; }
