#include "report/registrations.h"

#include "base/attributes.h"

PINMALLOC_EXPORT void pinmalloc_private_answer_in_use(pinmalloc::hooks::InUseQuery* query) {
    pinmalloc::hooks::in_use_query = query;
}
