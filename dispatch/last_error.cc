#include "dispatch/last_error.h"

#include <cstdarg>
#include <cstdio>

#include "base/attributes.h"
#include "dispatch/thread_record.h"

namespace pinmalloc {
namespace {

PINMALLOC_THREAD_LOCAL const char* reason = nullptr;

}  // namespace

Failure explain(int code, const char* format, ...) {
    ThreadRecord* record = own_record();
    if (record == nullptr) return {code, "there is no memory left to give the reason"};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(record->reason.data(), record->reason.size(), format, arguments);
    va_end(arguments);
    return {code, record->reason.data()};
}

int to_status(Failure failure) {
    if (!failure) return 0;
    reason = failure.reason;
    errno = failure.code;
    return -1;
}

const char* last_reason() { return reason != nullptr ? reason : "no error"; }

}  // namespace pinmalloc
