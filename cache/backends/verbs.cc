// Registrations as libibverbs' memory regions.
#include <infiniband/verbs.h>

#include <cstring>

#include "base/attributes.h"
#include "cache/core/cache.h"
#include "cache/core/errors.h"

using namespace pinmalloc::cache;

namespace {

static_assert(+PINMALLOC_ACCESS_LOCAL_WRITE == +IBV_ACCESS_LOCAL_WRITE &&
              +PINMALLOC_ACCESS_REMOTE_WRITE == +IBV_ACCESS_REMOTE_WRITE &&
              +PINMALLOC_ACCESS_REMOTE_READ == +IBV_ACCESS_REMOTE_READ &&
              +PINMALLOC_ACCESS_REMOTE_ATOMIC == +IBV_ACCESS_REMOTE_ATOMIC &&
              +PINMALLOC_ACCESS_MW_BIND == +IBV_ACCESS_MW_BIND);

int register_region(void* pd, void* address, size_t length, unsigned access, pinmalloc_key* key) {
    // Its offsets would count from wherever the cache had the registration begin.
    if ((access & IBV_ACCESS_ZERO_BASED) != 0) return EINVAL;
    errno = 0;
    key->mr = ibv_reg_mr(static_cast<ibv_pd*>(pd), address, length, access);
    if (key->mr != nullptr) return 0;
    return errno != 0 ? errno : EIO;
}

int deregister_region(void* /*pd*/, void* /*address*/, size_t /*length*/, pinmalloc_key key) {
    return ibv_dereg_mr(key.mr);
}

}  // namespace

PINMALLOC_EXPORT pinmalloc_cache* pinmalloc_cache_create_verbs(
    ibv_pd* pd, const pinmalloc_cache_limits* limits) {
    if (pd == nullptr) return no_cache(explain(EINVAL, "the protection domain is NULL"));
    ibv_device_attr attributes{};
    if (const int error = ibv_query_device(pd->context, &attributes)) {
        return no_cache(explain(error, "cannot query the device: %s", strerror(error)));
    }
    const auto max_length = std::min<std::uint64_t>(attributes.max_mr_size, SIZE_MAX);
    return create({.backend = {register_region, deregister_region, pd, max_length, 0},
                   .max_count = attributes.max_mr > 0 ? attributes.max_mr : SIZE_MAX,
                   .name = "the verbs device"},
                  limits);
}
