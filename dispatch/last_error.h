// What pinmalloc_last_error() answers.
#pragma once

#include "base/failure.h"

namespace pinmalloc {

// A failure whose reason is written into this thread's record.
[[gnu::cold, gnu::format(printf, 2, 3)]] Failure explain(int code, const char* format, ...);

// The C convention: 0, or -1 with errno set and the reason kept for last_reason().
int to_status(Failure failure);
const char* last_reason();

}  // namespace pinmalloc
