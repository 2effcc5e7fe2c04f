// Waiting for other threads and processes.
#pragma once

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>
#include <vector>

#include "tests/support/test.h"

namespace test {

// Fails the case unless the condition comes true within about 20 s.
template <typename Condition>
void wait_until(Condition condition) {
    for (int tries = 0; !condition(); ++tries) {
        if (tries == 20'000) ck_abort_msg("waited in vain for another thread");
        usleep(1000);
    }
}

inline void wait_for(const std::atomic<bool>& flag) {
    wait_until([&] { return flag.load(); });
}

template <typename Body>
void on_another_thread(Body body) {
    std::thread(body).join();
}

// Calls `body(number)` on `count` threads at once.
template <typename Body>
void on_threads(unsigned count, Body body) {
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (unsigned i = 0; i < count; ++i) threads.emplace_back(body, i);
}

// Returns the child's wait status, which is 0 if `body` returns.
template <typename Body>
int status_of_child(Body body, pid_t (*make_child)() = fork) {
    const pid_t child = make_child();
    REQUIRE(child >= 0);
    if (child == 0) {
        signal(SIGALRM, SIG_DFL);
        alarm(30);
        body();
        _exit(0);
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    return status;
}

// As with _Fork, no fork handler runs.
inline pid_t raw_fork() { return static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)); }

template <typename Body>
int status_of_raw_child(Body body) {
    return status_of_child(body, raw_fork);
}

}  // namespace test
