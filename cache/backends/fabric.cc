// Registrations as libfabric's memory regions. Its calls are inline, and go through the domain's
// own table, so nothing here needs the library.
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>

#include "base/attributes.h"
#include "cache/core/cache.h"
#include "cache/core/errors.h"

using namespace pinmalloc;
using namespace pinmalloc::cache;

namespace {

// The flag by which libfabric's own providers get past each other's caches. One of those would keep
// the pages pinned after we have let go, and could give us a wider key than was asked for.
constexpr std::uint64_t past_providers_cache = std::uint64_t{1} << 60;

// Where the provider leaves keys to us. Programs count theirs from 0, and ofi_rxm from 2^31.
constexpr std::uint32_t first_key = 1 << 30;
constexpr unsigned most_keys_tried = 1024;
constinit std::atomic<std::uint32_t> keys_tried{0};

constexpr unsigned known_rights = PINMALLOC_ACCESS_LOCAL_WRITE | PINMALLOC_ACCESS_REMOTE_WRITE |
                                  PINMALLOC_ACCESS_REMOTE_READ | PINMALLOC_ACCESS_REMOTE_ATOMIC;

std::uint64_t to_fabric(unsigned access) {
    std::uint64_t rights = FI_SEND | FI_WRITE;
    if ((access & PINMALLOC_ACCESS_LOCAL_WRITE) != 0) rights |= FI_RECV | FI_READ;
    if ((access & (PINMALLOC_ACCESS_REMOTE_WRITE | PINMALLOC_ACCESS_REMOTE_ATOMIC)) != 0)
        rights |= FI_REMOTE_WRITE;
    if ((access & (PINMALLOC_ACCESS_REMOTE_READ | PINMALLOC_ACCESS_REMOTE_ATOMIC)) != 0)
        rights |= FI_REMOTE_READ;
    return rights;
}

// Its codes are negative, and those below FI_ERRNO_OFFSET are errno values.
int to_errno(int status) { return -status < FI_ERRNO_OFFSET ? -status : EIO; }

int register_region(void* domain, void* address, size_t length, unsigned access,
                    pinmalloc_key* key) {
    if ((access & ~known_rights) != 0) return EINVAL;
    std::uint64_t flags = past_providers_cache;
    for (unsigned tries = 0; tries < most_keys_tried; ++tries) {
        const int status =
            fi_mr_reg(static_cast<fid_domain*>(domain), address, length, to_fabric(access), 0,
                      first_key + keys_tried++ % first_key, flags, &key->fabric, nullptr);
        if ((status == -FI_EBADFLAGS || status == -FI_EINVAL) && std::exchange(flags, 0) != 0)
            continue;
        if (status != -FI_ENOKEY) return to_errno(status);
    }
    return ENOKEY;
}

int deregister_region(void* /*domain*/, void* /*address*/, size_t /*length*/, pinmalloc_key key) {
    return to_errno(fi_close(&key.fabric->fid));
}

}  // namespace

PINMALLOC_EXPORT pinmalloc_cache* pinmalloc_cache_create_fabric(
    fid_domain* domain, const pinmalloc_cache_limits* limits) {
    if (domain == nullptr || domain->fid.fclass != FI_CLASS_DOMAIN)
        return no_cache(explain(EINVAL, "the domain is %s", domain ? "another object" : "NULL"));
    // Providers free and unmap under the locks that closing a region takes.
    return create(
        {.backend = {register_region, deregister_region, domain, 0, PINMALLOC_BACKEND_DEFERRED},
         .name = "the fabric's domain"},
        limits);
}
