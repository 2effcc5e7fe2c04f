// Registrations as libibverbs' memory regions.
#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <cstring>

#include "base/attributes.h"
#include "cache/core/cache.h"
#include "cache/core/errors.h"

// For a program that has linked the archive of libibverbs.
#undef ibv_reg_mr
#pragma weak ibv_reg_mr
#pragma weak ibv_reg_mr_iova2
#pragma weak ibv_dereg_mr
#pragma weak ibv_query_device

// Before libibverbs 28 the header lacks it.
extern "C" ibv_mr* ibv_reg_mr_iova2(ibv_pd*, void*, size_t, uint64_t, unsigned);

using namespace pinmalloc;
using namespace pinmalloc::cache;

namespace {

static_assert(+PINMALLOC_ACCESS_LOCAL_WRITE == +IBV_ACCESS_LOCAL_WRITE &&
              +PINMALLOC_ACCESS_REMOTE_WRITE == +IBV_ACCESS_REMOTE_WRITE &&
              +PINMALLOC_ACCESS_REMOTE_READ == +IBV_ACCESS_REMOTE_READ &&
              +PINMALLOC_ACCESS_REMOTE_ATOMIC == +IBV_ACCESS_REMOTE_ATOMIC &&
              +PINMALLOC_ACCESS_MW_BIND == +IBV_ACCESS_MW_BIND);

// Taken from the libibverbs that made the protection domain, so that other users need none.
constinit Published<decltype(&ibv_reg_mr)> reg_mr;
constinit Published<decltype(&ibv_reg_mr_iova2)> reg_mr_iova2;
constinit Published<decltype(&ibv_dereg_mr)> dereg_mr;
constinit Published<decltype(&ibv_query_device)> query_device;

// A reference with no version would bind to the library's oldest interface.
template <typename Function>
Function* find(const char* name, const char* version, Function* linked) {
    void* found = dlvsym(RTLD_DEFAULT, name, version);
    // Naming dlopen would make every static link warn.
    auto* open = reinterpret_cast<decltype(&dlopen)>(dlsym(RTLD_DEFAULT, "dlopen"));
    if (found == nullptr && open != nullptr) {
        void* library = open("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
        if (library != nullptr) found = dlvsym(library, name, version);
    }
    return found != nullptr ? reinterpret_cast<Function*>(found) : linked;
}

bool find_libibverbs() {
    if (query_device != nullptr) return true;
    reg_mr = find("ibv_reg_mr", "IBVERBS_1.1", ibv_reg_mr);
    reg_mr_iova2 = find("ibv_reg_mr_iova2", "IBVERBS_1.8", ibv_reg_mr_iova2);
    dereg_mr = find("ibv_dereg_mr", "IBVERBS_1.1", ibv_dereg_mr);
    query_device = find("ibv_query_device", "IBVERBS_1.1", ibv_query_device);
    return query_device != nullptr;
}

int register_region(void* pd, void* address, size_t length, unsigned access, pinmalloc_key* key) {
    // Its offsets would count from wherever the cache had the registration begin.
    if ((access & IBV_ACCESS_ZERO_BASED) != 0) return EINVAL;
    errno = 0;
    auto* domain = static_cast<ibv_pd*>(pd);
    key->mr = reg_mr_iova2 != nullptr
                  ? reg_mr_iova2(domain, address, length, address_of(address), access)
                  : reg_mr(domain, address, length, static_cast<int>(access));
    if (key->mr != nullptr) return 0;
    return errno != 0 ? errno : EIO;
}

int deregister_region(void* /*pd*/, void* /*address*/, size_t /*length*/, pinmalloc_key key) {
    return dereg_mr(key.mr);
}

}  // namespace

PINMALLOC_EXPORT pinmalloc_cache* pinmalloc_cache_create_verbs(
    ibv_pd* pd, const pinmalloc_cache_limits* limits) {
    if (pd == nullptr) return no_cache(explain(EINVAL, "the protection domain is NULL"));
    if (!find_libibverbs()) return no_cache(explain(ENOTSUP, "libibverbs is not loaded"));
    ibv_device_attr attributes{};
    if (const int error = query_device(pd->context, &attributes)) {
        return no_cache(explain(error, "cannot query the device: %s", strerror(error)));
    }
    const auto max_length = std::min<std::uint64_t>(attributes.max_mr_size, SIZE_MAX);
    return create({.backend = {register_region, deregister_region, pd, max_length, 0},
                   .max_count = attributes.max_mr > 0 ? attributes.max_mr : SIZE_MAX,
                   .name = "the verbs device"},
                  limits);
}
