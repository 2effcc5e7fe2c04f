// With no setting, a program cannot tell that a registration has outlived ibv_dereg_mr.
#include <dlfcn.h>

#include <array>
#include <cerrno>

#include "compat/verbs/control.h"
#include "compat/verbs/newer.h"
#include "tests/compat/verbs/fixture.h"
#include "tests/support/concurrency.h"

using namespace test;

namespace {

constexpr Bytes size = 64_KiB;

template <typename Function>
Function* in_libibverbs(const char* name) {
    return reinterpret_cast<Function*>(dlsym(dlopen("libibverbs.so.1", RTLD_NOW), name));
}

// Otherwise the shim must say that the call is not supported.
bool libibverbs_has(const char* name) {
    const bool has = in_libibverbs<void()>(name) != nullptr;
    REQUIRE(has || getenv("HAS_NEWEST_LIBIBVERBS") == nullptr);
    return has;
}

}  // namespace

TEST(what_the_device_only_reads_is_cached) {
    const VerbsDevice device;
    char* buffer = map_filled(size, 'a');
    const std::uint32_t lkey = Region(device, buffer, size, 0)->lkey;
    ck_assert_uint_eq(kernel_pins(), size);
    const Region again(device, buffer, size, 0);
    REQUIRE(again->lkey == lkey && device_reads('a', device, again.mr));
}

TEST(a_receive_cannot_land_in_a_region_that_was_deregistered) {
    const VerbsDevice device;
    const Loopback link(device);
    char* buffer = map_filled(size, 'a');
    const Region reader(device, buffer, size, 0);
    const Region message(device, map_filled(size, 'm'), 32, 0);
    const std::uint32_t lkey = Region(device, buffer, size)->lkey;
    REQUIRE(link.send(message->addr, message->lkey, buffer, lkey, 32) != IBV_WC_SUCCESS);
    REQUIRE(all_bytes_are('a', buffer, size));
}

// The kernel marks the pages dirty only when it unpins them.
TEST(pages_that_the_device_may_write_are_unpinned_at_deregistration) {
    const VerbsDevice device;
    { const Region region(device, map_filled(size, 'a'), size); }
    ck_assert_uint_eq(kernel_pins(), 0);
}

// A limit on a cgroup would outlast the test, so a stand-in gives its error.
TEST_WITH(idle_registrations_give_way_to_any_lack_of_room, 3, 60) {
    const VerbsDevice device;
    { const Region idle(device, map_filled(size, 'a'), size, 0); }
    int calls = 0;
    const auto create = [&] {
        ++calls;
        const bool room = kernel_pins() == 0;
        errno = std::array{EAGAIN, ENOMEM, ENOSPC}[round];
        return room ? &calls : nullptr;
    };
    REQUIRE(pinmalloc::verbs::making_room(create) != nullptr && calls == 2);
}

TEST(a_handle_that_another_thread_deregisters_returns_to_its_maker) {
    const VerbsDevice device;
    char* buffer = map_filled(size, 'a');
    ibv_mr* first = ibv_reg_mr(device.pd, buffer, size, 0);
    on_another_thread([&] { REQUIRE(ibv_dereg_mr(first) == 0); });
    REQUIRE(Region(device, buffer, 1, 0).mr == first);
}

TEST(ibv_reg_mr_ex_shares_the_cache_unless_it_asks_for_more) {
    using pinmalloc::verbs::RegionAttributes;
    const VerbsDevice device;
    char* buffer = map_filled(size, 'a');
    const std::uint32_t lkey = Region(device, buffer, size, 0)->lkey;
    struct {
        RegionAttributes start;
        std::array<std::uint64_t, 8> rest;
    } asked{{size, 0, RegionAttributes::with_address, 0, buffer}, {}};
    auto* const attributes = reinterpret_cast<ibv_mr_init_attr*>(&asked);
    ibv_mr* mr = ibv_reg_mr_ex(device.pd, attributes);
    if (!libibverbs_has("ibv_reg_mr_ex")) return REQUIRE(mr == nullptr && errno == EOPNOTSUPP);
    REQUIRE(mr != nullptr && mr->lkey == lkey && device_reads('a', device, mr));
    REQUIRE(ibv_dereg_mr(mr) == 0);

    // Not every provider has the call, so the shim must only agree with libibverbs.
    asked.start.access = local_access;
    ibv_mr* real = in_libibverbs<decltype(ibv_reg_mr_ex)>("ibv_reg_mr_ex")(device.pd, attributes);
    mr = ibv_reg_mr_ex(device.pd, attributes);
    if (real == nullptr) return REQUIRE(mr == nullptr);
    REQUIRE(mr->lkey != lkey && ibv_dereg_mr(mr) == 0 && ibv_dereg_mr(real) == 0);
}

TEST(ibv_reg_buf_mr_waits_at_the_gate) {
    const VerbsDevice device;
    if (!libibverbs_has("ibv_reg_buf_mr")) {
        return REQUIRE(ibv_reg_buf_mr(device.pd, nullptr, nullptr, 0, 0) == nullptr &&
                       errno == EOPNOTSUPP);
    }
    ibv_buf* buffer = nullptr;
    void* bytes =
        in_libibverbs<void*(ibv_pd*, Bytes, ibv_buf**)>("ibv_alloc_buf")(device.pd, size, &buffer);
    REQUIRE(bytes != nullptr);
    std::atomic<bool> quiesced{false};
    std::atomic<bool> returned{false};
    const std::jthread other([&] {
        wait_for(quiesced);
        ibv_mr* mr = ibv_reg_buf_mr(device.pd, buffer, memset(bytes, 'b', size), size, 0);
        returned = true;
        REQUIRE(mr != nullptr && device_reads('b', device, mr) && ibv_dereg_mr(mr) == 0);
    });
    REQUIRE(pinmalloc_quiesce(-1) == 0);
    quiesced = true;
    usleep(200'000);
    REQUIRE(!returned && pinmalloc_resume() == 0);
}
