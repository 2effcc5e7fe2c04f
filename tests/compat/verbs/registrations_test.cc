// The shim's cache, seen through libibverbs alone.
#include <dlfcn.h>
#include <pinmalloc/pinmalloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <deque>

#include "base/kernel.h"
#include "tests/cache/with_setting.h"
#include "tests/compat/verbs/fixture.h"
#include "tests/support/concurrency.h"

using namespace test;

WITH_SETTING("PINMALLOC_VERBS_CACHE_WRITABLE")

namespace {

constexpr Bytes size = 256_KiB;

void leave_idle(const VerbsDevice& device, void* address, Bytes length = size) {
    const Region region(device, address, length);
}

// libibverbs' own function, as a program that opens the library by name finds it.
#define OWN(name) \
    reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libibverbs.so.1", RTLD_NOW), #name))

struct WindowFacts {
    bool writes_past_its_end;
    int busy_error;

    bool operator==(const WindowFacts&) const = default;
};

WindowFacts try_window(const VerbsDevice& device, char* buffer, decltype(&ibv_reg_mr) reg_mr,
                       decltype(&ibv_dereg_mr) dereg_mr) {
    ibv_mw* window = ibv_alloc_mw(device.pd, IBV_MW_TYPE_1);
    if (window == nullptr) skip("the device has no memory windows");
    Loopback link(device);
    ibv_mr* mr = reg_mr(device.pd, buffer, 128, local_access | IBV_ACCESS_MW_BIND);
    REQUIRE(mr != nullptr);
    ibv_mw_bind bind{.wr_id = 0,
                     .send_flags = IBV_SEND_SIGNALED,
                     .bind_info = {mr, pinmalloc::address_of(buffer), 64, IBV_ACCESS_REMOTE_WRITE}};
    REQUIRE(ibv_bind_mw(link.receiver, window, &bind) == 0);
    REQUIRE(link.next_completion() == IBV_WC_SUCCESS);
    const std::uint32_t rkey = window->rkey;
    *buffer = 'a';
    REQUIRE(peer_can_write(device, buffer, rkey) && *buffer == 'p');
    REQUIRE(!peer_can_write(device, buffer + 128, rkey));
    const WindowFacts facts{peer_can_write(device, buffer + 64, rkey), dereg_mr(mr)};
    REQUIRE(facts.busy_error != 0 && ibv_dealloc_mw(window) == 0);
    REQUIRE(!peer_can_write(device, buffer, rkey) && dereg_mr(mr) == 0);
    return facts;
}

}  // namespace

TEST(a_hit_shares_the_key_but_shows_the_range_that_was_asked_for) {
    const VerbsDevice device;
    char* buffer = map_filled(size, 'a');
    const std::uint32_t lkey = Region(device, buffer, size)->lkey;
    ck_assert_uint_eq(kernel_pins(), size);
    const Region part(device, buffer + 100, 5000);
    ibv_mr* other =
        ibv_reg_mr_iova2(device.pd, buffer, 1, pinmalloc::address_of(buffer), local_access);
    REQUIRE(part->lkey == lkey && part->addr == buffer + 100 && part->length == 5000);
    REQUIRE(part->pd == device.pd && part->context == device.context);
    REQUIRE(other->lkey == lkey && other->length == 1 && ibv_dereg_mr(other) == 0);
    REQUIRE(device_reads('a', device, part.mr));
}

TEST(new_pages_at_an_old_address_get_a_new_registration) {
    const VerbsDevice device;
    char* buffer = map_filled(size, 'a');
    leave_idle(device, buffer);
    map_filled(size, 'b', buffer);
    ck_assert_uint_eq(kernel_pins(), 0);
    REQUIRE(device_reads('b', device, Region(device, buffer, size).mr));
}

TEST(a_freed_block_stays_pinned_until_the_heap_releases_it) {
    const VerbsDevice device;
    char* block = allocate_filled(1_MiB);
    leave_idle(device, block, 1_MiB);
    free(block);
    REQUIRE(kernel_pins() >= 1_MiB);
    malloc_trim(0);
    ck_assert_uint_eq(kernel_pins(), 0);
}

TEST(a_remote_key_dies_at_deregistration_unless_the_user_opts_in) {
    const VerbsDevice device;
    char* buffer = map_filled(size, 'a');
    std::uint32_t rkey = 0;
    {
        const Region region(device, buffer, size, remote_access);
        rkey = region->rkey;
        REQUIRE(peer_can_write(device, buffer, rkey) && *buffer == 'p');
        const Region read_only(device, buffer, size, local_access | IBV_ACCESS_REMOTE_READ);
        REQUIRE(!peer_can_write(device, buffer, read_only->rkey));
    }
    const bool opted_in = getenv("PINMALLOC_VERBS_CACHE_REMOTE") != nullptr;
    REQUIRE(peer_can_write(device, buffer, rkey) == opted_in);
    REQUIRE((Region(device, buffer, size, remote_access)->rkey == rkey) == opted_in);
}

// Devices differ. Soft-RoCE checks a write against the window's region, not against the window, and
// says EINVAL for EBUSY. So the shim is held to what the device does without it.
TEST(a_memory_window_over_cached_pages_behaves_as_without_the_shim) {
    const VerbsDevice device;
    char* buffer = map_filled(size, 'a');
    leave_idle(device, buffer);
    const WindowFacts plain = try_window(device, buffer, OWN(ibv_reg_mr), OWN(ibv_dereg_mr));
    REQUIRE(try_window(device, buffer, ibv_reg_mr, ibv_dereg_mr) == plain);
    printf("# without the shim, too: a write past a window %s, and its region is busy with %s\n",
           plain.writes_past_its_end ? "succeeds" : "fails", strerrorname_np(plain.busy_error));
}

TEST(a_program_that_takes_functions_from_its_own_handle_gets_real_regions) {
    const VerbsDevice device;
    char* buffer = map_filled(size, 'a');
    const Region cached(device, buffer, size);
    const std::uint64_t iova = pinmalloc::address_of(buffer);
    for (ibv_mr* mr : {OWN(ibv_reg_mr)(device.pd, buffer, size, local_access),
                       OWN(ibv_reg_mr_iova)(device.pd, buffer, size, iova, local_access)}) {
        REQUIRE(mr != nullptr && OWN(ibv_dereg_mr)(mr) == 0);
    }
    REQUIRE(device_reads('a', device, cached.mr));
}

TEST(reregistering_moves_one_handle_and_leaves_its_sharers_alone) {
    const VerbsDevice device;
    char* first = map_filled(size, 'a');
    char* second = map_filled(size, 'b');
    const Region mover(device, first, 100);
    const Region sharer(device, first, 100);
    REQUIRE(ibv_rereg_mr(mover.mr, IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, second, 200, 0) == 0);
    REQUIRE(mover->addr == second && mover->length == 200);
    REQUIRE(device_reads('b', device, mover.mr) && device_reads('a', device, sharer.mr));

    REQUIRE(munmap(first + size / 2, size / 2) == 0);
    REQUIRE(ibv_rereg_mr(mover.mr, IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, first, size, 0) ==
            IBV_REREG_MR_ERR_INPUT);
    REQUIRE(device_reads('b', device, mover.mr));

    REQUIRE(ibv_rereg_mr(mover.mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0,
                         remote_access) == 0);
    const std::uint32_t rkey = mover->rkey;
    REQUIRE(peer_can_write(device, second, rkey));
    REQUIRE(ibv_rereg_mr(mover.mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, local_access) ==
            0);
    REQUIRE(!peer_can_write(device, second, rkey));
}

TEST(a_domain_is_busy_only_with_what_the_program_still_holds) {
    const VerbsDevice device;
    char* buffer = map_filled(size, 'a');
    ibv_pd* other = ibv_alloc_pd(device.context);
    ibv_mr* mr = ibv_reg_mr(other, buffer, size, local_access);
    REQUIRE(Region(device, buffer, size)->lkey != mr->lkey);
    ck_assert_int_eq(ibv_dealloc_pd(other), EBUSY);
    REQUIRE(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, device.pd, nullptr, 0, 0) == 0);
    ck_assert_int_eq(ibv_dealloc_pd(other), 0);
    REQUIRE(mr->pd == device.pd && device_reads('a', device, mr) && ibv_dereg_mr(mr) == 0);
}

TEST(a_device_closes_over_idle_and_forgotten_registrations) {
    char* buffer = map_filled(size, 'a');
    for (int i = 0; i < 2; ++i) {
        VerbsDevice device;
        REQUIRE(device_reads('a', device, Region(device, buffer, size).mr));
        REQUIRE(ibv_reg_mr(device.pd, buffer, 1, local_access) != nullptr);
        device.pd = nullptr;
    }
    REQUIRE(munmap(buffer, size) == 0);
    REQUIRE(pinmalloc_quiesce(-1) == 0 && pinmalloc_resume() == 0);
}

TEST(what_cannot_be_cached_passes_through) {
    const VerbsDevice device;
    char* buffer = map_filled(size, 'a');
    const std::uint32_t cached = Region(device, buffer, size)->lkey;
    ibv_mr* offset = ibv_reg_mr_iova(device.pd, buffer, size, 0, local_access);
    REQUIRE(offset != nullptr && offset->lkey != cached && ibv_dereg_mr(offset) == 0);
    ibv_mr* on_demand = ibv_reg_mr(device.pd, buffer, size, local_access | IBV_ACCESS_ON_DEMAND);
    REQUIRE(on_demand == nullptr || (on_demand->lkey != cached && ibv_dereg_mr(on_demand) == 0));
    REQUIRE(ibv_reg_dmabuf_mr(device.pd, 0, size, 0, -1, local_access) == nullptr);
    ck_assert_uint_eq(kernel_pins(), size);
}

TEST(mistakes_get_errors) {
    const VerbsDevice device;
    char* buffer = map_filled(size, 'a');
    ibv_mr* mr = ibv_reg_mr(device.pd, buffer, size, local_access);
    REQUIRE(ibv_dereg_mr(mr) == 0);
    REQUIRE(ibv_dereg_mr(mr) == EINVAL);
    constexpr int without_local_write = IBV_ACCESS_REMOTE_WRITE;
    REQUIRE(ibv_reg_mr(device.pd, buffer, size, without_local_write) == nullptr && errno == EINVAL);
    REQUIRE(munmap(buffer, size) == 0);
    REQUIRE(ibv_reg_mr(device.pd, buffer, size, local_access) == nullptr && errno == EFAULT);
    ck_assert_uint_eq(kernel_pins(), 0);
}

TEST(many_handles_are_told_from_real_regions) {
    const VerbsDevice device;
    char* buffer = map_filled(size, 'a');
    std::deque<Region> regions;
    for (Bytes length = 1; length <= 3000; ++length) regions.emplace_back(device, buffer, length);
    regions.emplace_back(device, buffer, 3001, remote_access);
    for (Bytes i = 0; i < regions.size(); ++i) REQUIRE(regions[i]->length == i + 1);
}

TEST(idle_registrations_give_way_to_an_ordinary_users_other_pins) {
    const VerbsDevice device;
    const rlimit limit{2_MiB, 2_MiB};
    REQUIRE(setrlimit(RLIMIT_MEMLOCK, &limit) == 0 && (geteuid() != 0 || setuid(65534) == 0));
    leave_idle(device, map_filled(1_MiB, 'a'), 1_MiB);
    ck_assert_uint_eq(kernel_pins(), 1_MiB);
    const Region uncached(device, map_filled(1536_KiB, 'b'), 1536_KiB, remote_access);
    REQUIRE(ibv_reg_mr(device.pd, map_filled(1_MiB, 'c'), 1_MiB, local_access) == nullptr &&
            errno == ENOMEM);
}

// Round 1 is a libibverbs linked with -Bsymbolic-functions, which obeys the variable unseen.
TEST_WITH(after_ibv_fork_init_a_child_has_the_pages_that_were_deregistered, 2, 60) {
    REQUIRE((round == 0 ? ibv_fork_init() : OWN(ibv_fork_init)()) == 0);
    const VerbsDevice device;
    if (round == 1) setenv("RDMAV_FORK_SAFE", "1", 1);
    char* buffer = map_filled(size, 'a');
    const Region held(device, map_filled(size, 'b'), size);
    leave_idle(device, buffer);
    REQUIRE(status_of_child([&] { REQUIRE(all_bytes_are('a', buffer, size)); }) == 0);
    REQUIRE(device_reads('b', device, held.mr));
}

TEST(a_childs_releases_leave_its_parents_registrations_intact) {
    const VerbsDevice device;
    char* buffer = map_filled(size, 'a');
    const std::uint32_t lkey = Region(device, buffer, size)->lkey;
    REQUIRE(status_of_child([&] { munmap(buffer, size); }) == 0);
    const Region again(device, buffer, size);
    REQUIRE(again->lkey == lkey || pinmalloc::fork_takes_pinned_pages());
    REQUIRE(device_reads('a', device, again.mr));
}
