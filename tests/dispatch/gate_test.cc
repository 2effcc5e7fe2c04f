#include "dispatch/gate.h"

#include <csignal>
#include <deque>
#include <mutex>
#include <string>

#include "dispatch/participants.h"
#include "dispatch/quiesce.h"
#include "tests/dispatch/interleaving.h"

using namespace pinmalloc;
using namespace test;

namespace {

constexpr int no_limit = -1;

void quiesce() { REQUIRE(!pinmalloc::quiesce(no_limit)); }
void end_quiesce() { REQUIRE(!resume()); }

void checkpoint() {
    quiesce();
    end_quiesce();
}

bool timeout_names(const std::string& text) {
    const Failure failure = pinmalloc::quiesce(30);
    return failure.code == ETIMEDOUT && std::string(failure.reason).find(text) != std::string::npos;
}

void report_on_signal() {
    struct sigaction action {};
    action.sa_handler = [](int) { report(); };
    REQUIRE(sigaction(SIGUSR1, &action, nullptr) == 0);
}

}  // namespace

TEST(a_quiesce_waits_for_the_release_as_well_as_its_handlers) {
    Barrier in_handler;
    Barrier in_release;
    const Handler handler([&] { in_handler.stop_here(); });
    const Task releaser(
        [&] { report_around(Range::at(1_MiB, 1_MiB), [&](Range) { in_release.stop_here(); }); });
    in_handler.await(1);
    const Task quiescer(checkpoint);
    REQUIRE(quiescer.is_stuck());
    in_handler.lift();
    in_release.await(1);
    REQUIRE(quiescer.is_stuck());
    in_release.lift();
}

TEST(others_are_held_back_until_the_last_resume_but_the_caller_is_not) {
    quiesce();
    quiesce();
    REQUIRE(anyone_watches());
    Task releaser(report);
    report();
    end_quiesce();
    REQUIRE(releaser.is_stuck());
    end_quiesce();
    releaser.finish();
    REQUIRE(!anyone_watches());
}

TEST(a_release_that_was_held_back_is_told_to_the_handlers_of_its_own_time) {
    std::string heard;
    Handler leaver([&] { heard += "leaver"; });
    quiesce();
    Task releaser([] {
        errno = EDOM;
        report();
        REQUIRE(errno == EDOM);
    });
    wait_until(gate::anyone_held_back);
    leaver.unsubscribe();
    const Handler joiner([&] { heard += "joiner"; });
    end_quiesce();
    releaser.finish();
    ck_assert_str_eq(heard.c_str(), "joiner");
}

TEST(a_handler_releases_and_unsubscribes_while_a_quiesce_and_an_unsubscribe_wait_for_it) {
    Barrier inside;
    Handler handler([&] {
        inside.stop_here();
        handler.unsubscribe();
        report();
    });
    const Task releaser(report);
    inside.await(1);
    const Task unsubscriber([&] { handler.unsubscribe(); });
    const Task quiescer(checkpoint);
    REQUIRE(unsubscriber.is_stuck() && quiescer.is_stuck());
    inside.lift();
}

TEST(a_quiesce_succeeds_although_a_handler_needs_the_lock_of_a_thread_held_back) {
    std::mutex mutex;
    Barrier inside;
    const Handler handler([&] {
        inside.stop_here();
        const std::lock_guard locked(mutex);
    });
    const Task releaser(report);
    inside.await(1);
    const Task quiescer(checkpoint);
    {
        const std::lock_guard locked(mutex);
        const Task lifter([&] {
            wait_until(gate::anyone_held_back);
            inside.lift();
        });
        do {
            const GateSection section("ibv_reg_mr");
        } while (!inside.lifted());
    }
}

TEST(a_timeout_names_who_is_inside_and_holds_nobody_back) {
    Barrier inside;
    const Task holder([&] {
        const GateSection section("ibv_create_qp");
        inside.stop_here();
    });
    inside.await(1);
    REQUIRE(
        timeout_names("still held: ibv_create_qp (thread " + std::to_string(holder.id()) + ")"));
    Task(report).finish();
    ck_assert_int_eq(resume().code, EPERM);
    inside.lift();
}

TEST(any_number_of_threads_is_waited_for) {
    constexpr int count = 130;
    Barrier early;
    Barrier late;
    std::deque<Task> holders;
    const auto hold = [&](Barrier& barrier, int threads) {
        for (int i = 0; i < threads; ++i) {
            holders.emplace_back([&barrier] {
                const GateSection section("work");
                barrier.stop_here();
            });
        }
        barrier.await(threads);
    };
    hold(early, count);
    hold(late, 5);
    REQUIRE(timeout_names("and 132 more"));
    early.lift();
    for (int i = 0; i < count; ++i) holders[i].finish();
    REQUIRE(timeout_names("and 2 more"));
    late.lift();
    checkpoint();
}

TEST(quiescers_take_turns_and_resume_only_their_own) {
    quiesce();
    Task([] {
        REQUIRE(timeout_names("another thread's pinmalloc_quiesce"));
        REQUIRE(resume().code == EPERM);
    }).finish();
    const Task second(checkpoint);
    REQUIRE(second.is_stuck());
    end_quiesce();
}

TEST(a_handler_cannot_quiesce) {
    int code = 0;
    const Handler handler([&] { code = pinmalloc::quiesce(no_limit).code; });
    report();
    ck_assert_int_eq(code, EDEADLK);
}

TEST(a_participant_drops_what_is_idle_while_others_still_pass) {
    static int drops = 0;
    static Participant participant{.drop_idle = [] {
        REQUIRE(participant.keep_nothing);
        Task(report).finish();
        ++drops;
    }};
    static Participant latecomer{.drop_idle = [] {}};
    join(participant);
    quiesce();
    join(latecomer);
    REQUIRE(drops == 1 && participant.keep_nothing && latecomer.keep_nothing);
    end_quiesce();
    REQUIRE(!participant.keep_nothing && !latecomer.keep_nothing);
}

TEST(a_child_forgets_its_parents_threads_and_their_quiesce) {
    Barrier inside;
    const Task holder([&] {
        const GateSection section("work");
        inside.stop_here();
    });
    inside.await(1);
    const Task quiescer(checkpoint);
    wait_until(anyone_watches);
    const int status = status_of_child([] {
        report();
        REQUIRE(!anyone_watches() && !pinmalloc::quiesce(0));
    });
    REQUIRE(status == 0);
    inside.lift();
}

TEST(the_child_of_a_quiescer_is_quiesced) {
    quiesce();
    REQUIRE(status_of_child([] { REQUIRE(anyone_watches() && !resume()); }) == 0);
    end_quiesce();
}

TEST(a_child_that_a_handler_forked_leaves_the_section) {
    pid_t child = -1;
    const Handler handler([&] { child = fork(); });
    report();
    if (child == 0) _exit(pinmalloc::quiesce(0).code);
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

TEST(nothing_is_inside_while_quiesced_even_under_a_storm_of_signals) {
    static bool quiesced = false;  // Not atomic, so that ThreadSanitizer checks the order as well.
    static std::atomic<int> calls = 0;
    report_on_signal();
    const Handler handler([] {
        REQUIRE(!quiesced);
        ++calls;
    });
    std::atomic<bool> stop = false;
    std::deque<Task> releasers;
    for (int i = 0; i < 3; ++i) {
        releasers.emplace_back([&] {
            while (!stop) report();
        });
    }
    const auto signal_all = [&] {
        for (Task& releaser : releasers) pthread_kill(releaser.handle(), SIGUSR1);
    };
    for (int i = 0; i < 60; ++i) {
        wait_until([seen = calls.load()] { return calls != seen; });
        signal_all();
        quiesce();
        quiesced = true;
        signal_all();
        std::this_thread::sleep_for(std::chrono::microseconds(200));
        quiesced = false;
        end_quiesce();
    }
    stop = true;
}

TEST(a_signal_handler_inside_one_of_our_locks_is_not_held_back) {
    report_on_signal();
    Mutex mutex;
    quiesce();
    Task interrupted([&] {
        const Locked locked(mutex);
        raise(SIGUSR1);
    });
    interrupted.finish();
    end_quiesce();
}
