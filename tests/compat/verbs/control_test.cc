// The shim's control calls, and the gate.
#include <dlfcn.h>
#include <fcntl.h>
#include <pinmalloc/pinmalloc.h>
#include <sys/syscall.h>

#include <atomic>
#include <deque>
#include <functional>
#include <numeric>
#include <optional>
#include <random>
#include <vector>

#include "tests/cache/with_setting.h"
#include "tests/compat/verbs/fixture.h"
#include "tests/support/concurrency.h"

using namespace test;

WITH_SETTING("PINMALLOC_VERBS_CACHE_WRITABLE")

namespace {

// DMTCP's two functions, which this program defines, show each section.
thread_local int sections = 0;
thread_local int open_sections = 0;

bool is_gated(const std::function<void()>& call) {
    const int before = sections;
    call();
    return sections == before + 1 && open_sections == 0;
}

// A thread that has been woken, but has yet to run, sleeps in no call.
bool sleeps_in(long call, pid_t thread) {
    std::ifstream file("/proc/self/task/" + std::to_string(thread) + "/syscall");
    long number = -1;
    return file >> number && number == call;
}

template <typename T>
T* on_a_read_only_page(const T& value) {
    auto* copy = new (map_filled(sizeof value, 0)) T(value);
    REQUIRE(mprotect(copy, sizeof value, PROT_READ) == 0);
    return copy;
}

void transfer_until(const std::atomic<bool>& enough, const VerbsDevice& device, unsigned seed) {
    std::mt19937 random(seed);
    Loopback link(device);
    for (int transfers = 0; transfers < 25 || !enough; ++transfers) {
        const Bytes length = 1 + random() % (Bytes{1_KiB} << random() % 10);
        std::vector<unsigned> from(length / sizeof(unsigned) + 1);
        std::vector<unsigned> to(from.size());
        std::iota(from.begin(), from.end(), random());
        {
            const Bytes size = from.size() * sizeof(unsigned);
            const Region source(device, from.data(), size);
            const Region target(device, to.data(), size);
            const ibv_wc_status status =
                link.send(from.data(), source->lkey, to.data(), target->lkey, size);
            ck_assert_msg(status == IBV_WC_SUCCESS, "%s", ibv_wc_status_str(status));
        }
        REQUIRE(from == to);
        if (random() % 4 == 0) malloc_trim(0);
    }
}

}  // namespace

extern "C" int dmtcp_disable_ckpt() {
    ++sections;
    return ++open_sections;
}

extern "C" int dmtcp_enable_ckpt() { return --open_sections; }

TEST(control_calls_pass_the_gate_once_whether_inline_or_not) {
    const VerbsDevice device;
    ibv_context* context = device.context;
    ibv_port_attr port{};
    ibv_device_attr_ex attributes{};
    ibv_cq_init_attr_ex cq_wanted{};
    cq_wanted.cqe = 1;
    ibv_srq_init_attr srq_wanted{nullptr, {1, 1, 0}};
    ibv_ah_attr path = path_to_self(device);
    ibv_cq_ex* cq = nullptr;
    ibv_srq* srq = nullptr;
    ibv_ah* ah = nullptr;
    REQUIRE(is_gated([&] { REQUIRE(ibv_query_port(context, device.port, &port) == 0); }));
    REQUIRE(is_gated([&] { REQUIRE(ibv_query_device_ex(context, nullptr, &attributes) == 0); }));
    REQUIRE(is_gated([&] { cq = ibv_create_cq_ex(context, &cq_wanted); }));
    REQUIRE(is_gated([&] { srq = ibv_create_srq(device.pd, &srq_wanted); }));
    REQUIRE(is_gated([&] { ah = ibv_create_ah(device.pd, &path); }));
    REQUIRE(port.state == IBV_PORT_ACTIVE && attributes.orig_attr.max_qp > 0 && cq && srq && ah);
    REQUIRE(is_gated([&] { REQUIRE(ibv_destroy_ah(ah) == 0); }));
    REQUIRE(is_gated([&] { REQUIRE(ibv_destroy_srq(srq) == 0); }));
    REQUIRE(is_gated([&] { REQUIRE(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)) == 0); }));
}

TEST(a_quiesce_unpins_what_is_idle_and_holds_back_control_calls_but_not_transfers) {
    const VerbsDevice device;
    Loopback link(device);
    char* buffer = map_filled(64_KiB, 'a');
    const Region held(device, buffer, 64_KiB);
    { const Region idle(device, map_filled(1_MiB, 'b'), 1_MiB); }
    const Bytes pins = kernel_pins();
    std::atomic<int> stage = 0;
    const std::jthread other([&] {
        stage = 1;
        wait_until([&] { return stage == 2; });
        REQUIRE(link.send(buffer, held->lkey, buffer + 1, held->lkey, 1) == IBV_WC_SUCCESS);
        stage = 3;
        path_to_self(device);
        stage = 4;
    });
    wait_until([&] { return stage == 1; });
    REQUIRE(pinmalloc_quiesce(-1) == 0);
    ck_assert_uint_eq(kernel_pins(), pins - 1_MiB);
    stage = 2;
    wait_until([&] { return stage >= 3; });
    usleep(200'000);
    REQUIRE(stage == 3 && pinmalloc_resume() == 0);
}

TEST(a_thread_that_sleeps_for_an_event_holds_nothing_and_can_be_cancelled) {
    const VerbsDevice device;
    ibv_comp_channel* channel = ibv_create_comp_channel(device.context);
    REQUIRE(channel != nullptr);
    std::thread completions([&] {
        ibv_cq* cq = nullptr;
        void* context = nullptr;
        ibv_get_cq_event(channel, &cq, &context);
    });
    std::thread events([&] {
        ibv_async_event event{};
        ibv_get_async_event(device.context, &event);
    });
    usleep(300'000);
    REQUIRE(pinmalloc_quiesce(5000) == 0 && pinmalloc_resume() == 0);
    for (std::thread* sleeper : {&completions, &events}) {
        pthread_cancel(sleeper->native_handle());
        sleeper->join();
    }
    REQUIRE(ibv_destroy_comp_channel(channel) == 0);
}

// libibverbs destroys a queue only once each of its events has been acknowledged.
TEST_WITH(the_thread_that_quiesced_can_destroy_a_queue_whose_event_woke_another, 1, 20) {
    const VerbsDevice device;
    ibv_comp_channel* channel = ibv_create_comp_channel(device.context);
    REQUIRE(channel != nullptr);
    std::optional<Loopback> link(std::in_place, device, channel);
    REQUIRE(ibv_req_notify_cq(link->cq, 0) == 0);
    char* buffer = map_filled(2, 'a');
    const Region region(device, buffer, 2);
    std::atomic<pid_t> sleeper = 0;
    std::atomic<bool> came_back = false;
    std::thread events([&] {
        ibv_cq* cq = nullptr;
        void* context = nullptr;
        sleeper = gettid();
        REQUIRE(ibv_get_cq_event(channel, &cq, &context) == 0);
        ibv_ack_cq_events(cq, 1);
        REQUIRE(fcntl(channel->fd, F_SETFL, O_NONBLOCK) == 0);
        REQUIRE(ibv_get_cq_event(channel, &cq, &context) != 0 && errno == EAGAIN);
        came_back = true;
    });
    wait_until([&] { return sleeper != 0 && sleeps_in(SYS_read, sleeper); });
    REQUIRE(pinmalloc_quiesce(5000) == 0);
    REQUIRE(link->send(buffer, region->lkey, buffer + 1, region->lkey, 1) == IBV_WC_SUCCESS);
    wait_until([&] { return sleeps_in(SYS_futex, sleeper); });
    link.reset();
    usleep(200'000);
    REQUIRE(!came_back && pinmalloc_resume() == 0);
    events.join();
    REQUIRE(ibv_destroy_comp_channel(channel) == 0);
}

TEST(inputs_may_lie_on_read_only_pages) {
    const VerbsDevice device;
    const Loopback link(device);
    ibv_ah* ah = ibv_create_ah(device.pd, on_a_read_only_page(path_to_self(device)));
    REQUIRE(ah != nullptr && ibv_destroy_ah(ah) == 0);

    ibv_qp_attr state{};
    state.qp_state = IBV_QPS_ERR;
    REQUIRE(ibv_modify_qp(link.sender, on_a_read_only_page(state), IBV_QP_STATE) == 0);

    ibv_device_attr_ex attributes{};
    REQUIRE(ibv_query_device_ex(device.context, on_a_read_only_page(ibv_query_device_ex_input{}),
                                &attributes) == 0);

    ibv_cq_init_attr_ex wanted{};
    wanted.cqe = 1;
    ibv_cq_ex* cq = ibv_create_cq_ex(device.context, on_a_read_only_page(wanted));
    REQUIRE(cq != nullptr && ibv_destroy_cq(ibv_cq_ex_to_cq(cq)) == 0);

    char* constant = on_a_read_only_page('c');
    REQUIRE(device_reads('c', device, Region(device, constant, 1, 0).mr));
    REQUIRE(ibv_reg_mr(device.pd, constant, 1, local_access) == nullptr);
}

TEST(a_caller_built_for_the_first_libibverbs_is_not_captured) {
    const auto library_of = [](const char* version) {
        Dl_info found{};
        REQUIRE(dladdr(dlvsym(RTLD_DEFAULT, "ibv_create_qp", version), &found) != 0);
        return std::string(basename(found.dli_fname));
    };
    REQUIRE(library_of("IBVERBS_1.1").starts_with("libpinmalloc-verbs"));
    REQUIRE(library_of("IBVERBS_1.0").starts_with("libibverbs"));
}

// The second round is after ibv_fork_init, where libibverbs frees under its own lock.
TEST_WITH(four_threads_verify_every_byte_while_a_fifth_quiesces, 2, 100) {
    if (round == 1) REQUIRE(ibv_fork_init() == 0);
    const VerbsDevice device;
    std::atomic<bool> enough = false;
    std::atomic<int> running = 4;
    std::deque<std::jthread> workers;
    for (unsigned seed = 0; seed < 4; ++seed) {
        workers.emplace_back([&, seed] {
            transfer_until(enough, device, seed);
            --running;
        });
    }
    for (int checkpoints = 0; running > 0; enough = ++checkpoints >= 20) {
        ck_assert_msg(pinmalloc_quiesce(60'000) == 0, "%s", pinmalloc_last_error());
        const size_t reports = pinmalloc_counter(PINMALLOC_REPORTS);
        usleep(5000);
        REQUIRE(pinmalloc_counter(PINMALLOC_REPORTS) == reports && pinmalloc_resume() == 0);
        usleep(100'000);
    }
    REQUIRE(pinmalloc_counter(PINMALLOC_REPORTS) > 0);
}
