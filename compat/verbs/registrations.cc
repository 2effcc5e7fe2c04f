#include "compat/verbs/registrations.h"

#include <atomic>
#include <cerrno>
#include <cstring>

#include "base/message.h"
#include "base/units.h"
#include "compat/verbs/control.h"
#include "compat/verbs/domains.h"
#include "compat/verbs/handles.h"
#include "compat/verbs/original.h"
#include "runtime/private_table.h"

namespace pinmalloc::verbs {
namespace {

struct Request {
    ibv_pd* pd;
    void* address;
    std::size_t length;
    std::uint64_t iova;
    unsigned access;

    // Windows, on-demand paging, offsets and unknown flags all need a region of their own. A key
    // that lets the device write must die at ibv_dereg_mr, or a receive that is still posted would
    // land in the block's next owner.
    bool cacheable() const {
        const Settings& chosen = libpinmalloc.settings();
        unsigned allowed = IBV_ACCESS_RELAXED_ORDERING;
        if (chosen.verbs_cache_writable) allowed |= IBV_ACCESS_LOCAL_WRITE;
        if (chosen.verbs_cache_remote) allowed |= IBV_ACCESS_LOCAL_WRITE | remote_rights;
        return (access & ~allowed) == 0 && iova == address_of(address) && length != 0 && valid();
    }

    // libibverbs refuses the others, and a hit must not hide that.
    bool valid() const {
        return (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) == 0 ||
               (access & IBV_ACCESS_LOCAL_WRITE) != 0;
    }
};

ibv_mr* pass_through(auto call) {
    if (libpinmalloc.settings().counts_wanted()) ++libpinmalloc.tally->uncached_private;
    return making_room(call);
}

ibv_mr* register_directly(const Request& request) {
    return pass_through([&] {
        return original::ibv_reg_mr_iova2(request.pd, request.address, request.length, request.iova,
                                          request.access);
    });
}

// An unchanged program never asks pinmalloc_last_error().
void explain_first_lack_of_memory() {
    static constinit std::atomic<bool> explained{false};
    if (!explained.exchange(true)) warn("ibv_reg_mr: %s", pinmalloc_last_error());
}

// What the cache refuses goes to libibverbs, so that the program gets the answer it always got.
Backing acquire(const Request& request) {
    pinmalloc_cache* cache = request.cacheable() ? cache_for(request.pd, request.access) : nullptr;
    pinmalloc_registration hold{};
    if (cache != nullptr && pinmalloc_cache_acquire(cache, request.address, request.length,
                                                    request.access, &hold) == 0) {
        return {hold.key.mr, hold};
    }
    ibv_mr* real = register_directly(request);
    if (real == nullptr && cache != nullptr && errno == ENOMEM) explain_first_lack_of_memory();
    return {real, {}};
}

// Returns 0 or an errno value.
int give_up(const Backing& backing) {
    if (backing.hold.key.mr == nullptr) return original::ibv_dereg_mr(backing.real);
    return pinmalloc_cache_put(&backing.hold) == 0 ? 0 : errno;
}

void fill(Handle& handle, const Request& request, const Backing& backing) {
    handle.visible = *backing.real;
    handle.visible.addr = request.address;
    handle.visible.length = request.length;
    handle.backing = backing;
    handle.access = request.access;
}

bool is_valid_change(int changes, const void* address, std::size_t length, unsigned access) {
    return (changes & ~IBV_REREG_MR_FLAGS_SUPPORTED) == 0 &&
           ((changes & IBV_REREG_MR_CHANGE_TRANSLATION) == 0 ||
            (address != nullptr && length != 0)) &&
           ((changes & IBV_REREG_MR_CHANGE_ACCESS) != 0 || access == 0);
}

}  // namespace

ibv_mr* reg_mr(ibv_pd* pd, void* address, std::size_t length, unsigned access) {
    return reg_mr_iova(pd, address, length, address_of(address), access);
}

ibv_mr* reg_mr_iova(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                    unsigned access) {
    const Request request{pd, address, length, iova, access};
    Handle* handle = request.cacheable() ? new_handle() : nullptr;
    if (handle == nullptr) return register_directly(request);
    const Backing backing = acquire(request);
    if (backing.real == nullptr) {
        delete_handle(handle);
        return nullptr;
    }
    fill(*handle, request, backing);
    return &handle->visible;
}

// With nothing but an address, and perhaps an iova, it is ibv_reg_mr_iova2 in another form.
ibv_mr* reg_mr_ex(ibv_pd* pd, ibv_mr_init_attr* attributes) {
    using enum RegionAttributes::Given;
    RegionAttributes asked{};
    memcpy(&asked, attributes, sizeof asked);
    const Request request{pd, asked.address, asked.length,
                          (asked.given & with_iova) != 0 ? asked.iova : address_of(asked.address),
                          static_cast<unsigned>(asked.access)};
    if ((asked.given & ~with_iova) == with_address && request.cacheable()) {
        return reg_mr_iova(pd, request.address, request.length, request.iova, request.access);
    }
    return pass_through([&] { return original::ibv_reg_mr_ex(pd, attributes); });
}

// Others may share the old registration, so the handle moves to another. A failure changes nothing.
int rereg_mr(ibv_mr* mr, int changes, ibv_pd* pd, void* address, std::size_t length,
             unsigned access) {
    Handle* handle = handle_of(mr);
    if (handle == nullptr) {
        return original::ibv_rereg_mr(mr, changes, pd, address, length, static_cast<int>(access));
    }
    if (handle->backing.real == nullptr || !is_valid_change(changes, address, length, access)) {
        errno = EINVAL;
        return IBV_REREG_MR_ERR_INPUT;
    }
    if ((changes & IBV_REREG_MR_CHANGE_PD) == 0) pd = mr->pd;
    if ((changes & IBV_REREG_MR_CHANGE_ACCESS) == 0) access = handle->access;
    if ((changes & IBV_REREG_MR_CHANGE_TRANSLATION) == 0) {
        address = mr->addr;
        length = mr->length;
    }
    const Request request{pd, address, length, address_of(address), access};
    const Backing backing = acquire(request);
    if (backing.real == nullptr) return IBV_REREG_MR_ERR_INPUT;
    if (const int error = give_up(handle->backing)) {
        give_up(backing);
        errno = error;
        return IBV_REREG_MR_ERR_INPUT;
    }
    fill(*handle, request, backing);
    return 0;
}

int dereg_mr(ibv_mr* mr) {
    Handle* handle = handle_of(mr);
    if (handle == nullptr) return original::ibv_dereg_mr(mr);
    if (handle->backing.real == nullptr) {
        warn("ibv_dereg_mr: the region at %p was deregistered twice", mr->addr);
        return errno = EINVAL;
    }
    const int error = give_up(handle->backing);
    if (error == 0) delete_handle(handle);
    return error;
}

}  // namespace pinmalloc::verbs
