#include "base/attributes.h"
#include "cache/core/errors.h"

using namespace pinmalloc::cache;

PINMALLOC_EXPORT pinmalloc_cache* pinmalloc_cache_create_fabric(fid_domain*,
                                                                const pinmalloc_cache_limits*) {
    return no_cache(explain(ENOTSUP, "pinmalloc was built without libfabric"));
}
