// <pinmalloc/pinmalloc.h>
#include <pinmalloc/pinmalloc.h>

#include "base/attributes.h"
#include "hooks/calls/funnel.h"
#include "hooks/relocate/redirect.h"
#include "report/dispatcher.h"
#include "report/quiesce.h"
#include "runtime/memory_manager.h"
#include "runtime/self_test.h"
#include "runtime/watching.h"

using namespace pinmalloc;

PINMALLOC_EXPORT int pinmalloc_subscribe(pinmalloc_handler_t* before, pinmalloc_handler_t* after,
                                         void* context) {
    if (before == nullptr) return hooks::to_status({EINVAL, "the handler is NULL"});
    return hooks::to_status(hooks::watch_and_subscribe({before, after, context}));
}

PINMALLOC_EXPORT int pinmalloc_unsubscribe(pinmalloc_handler_t* before, void* context) {
    return hooks::to_status(hooks::unsubscribe({.before = before, .context = context}));
}

PINMALLOC_EXPORT void pinmalloc_defer_begin() { hooks::defer_begin(); }

PINMALLOC_EXPORT void pinmalloc_defer_end() { hooks::defer_end(); }

PINMALLOC_EXPORT int pinmalloc_quiesce(int limit_ms) {
    return hooks::to_status(hooks::quiesce(limit_ms));
}

PINMALLOC_EXPORT int pinmalloc_resume() { return hooks::to_status(hooks::resume()); }

PINMALLOC_EXPORT const char* pinmalloc_last_error() { return hooks::last_reason(); }

PINMALLOC_EXPORT unsigned pinmalloc_coverage() { return hooks::coverage(); }

PINMALLOC_EXPORT int pinmalloc_self_test(unsigned flags) {
    return hooks::to_status(hooks::self_test(flags));
}

PINMALLOC_EXPORT int pinmalloc_redirect(const char* symbol, void* replacement, void** original,
                                        const char* const* spared) {
    return hooks::to_status(hooks::redirect(symbol, replacement, original, spared));
}

PINMALLOC_EXPORT int pinmalloc_private_intercept(hooks::Interceptor* interceptor) {
    if (const hooks::Failure failure = hooks::start_watching()) return hooks::to_status(failure);
    hooks::Interceptor* held = nullptr;
    if (hooks::interceptor.compare_exchange_strong(held, interceptor) || held == interceptor)
        return 0;
    return hooks::to_status({EEXIST, "another library already intercepts the memory calls"});
}

PINMALLOC_EXPORT size_t pinmalloc_counter(pinmalloc_counter_id id) {
    switch (id) {
        case PINMALLOC_REPORTS: return hooks::report_counts().reports;
        case PINMALLOC_REPORTED_BYTES: return hooks::report_counts().bytes;
        default: return memory_manager::counter(id);
    }
}
