// With no setting, a program cannot tell that a registration has outlived ibv_dereg_mr.
#include <array>
#include <cerrno>

#include "compat/verbs/control.h"
#include "tests/compat/verbs/fixture.h"
#include "tests/support/concurrency.h"

using namespace test;

namespace {

constexpr Bytes size = 64_KiB;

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
