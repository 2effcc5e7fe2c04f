#include "insight/statistics/request_signal.h"

#include <csignal>
#include <ctime>

#include "base/mutex.h"
#include "base/raw_syscall.h"

namespace pinmalloc::statistics {
namespace {

using Action = void();
constinit Action* requested_action = nullptr;

// The thread may never call us again, so the kernel has to bring the request back.
void ask_again_soon(int number) {
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = number;
    event.sigev_value.sival_ptr = &requested_action;
    constexpr itimerspec once_soon{.it_interval = {}, .it_value = {0, 200'000}};
    int timer = 0;
    if (kernel(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) == 0)
        kernel(SYS_timer_settime, timer, 0, &once_soon, 0);
}

void on_signal(int number, siginfo_t* origin, void* /*context*/) {
    const KeepErrno keep_errno;
    if (origin->si_code == SI_TIMER && origin->si_value.sival_ptr == &requested_action)
        kernel(SYS_timer_delete, origin->si_timerid);
    held_locks.empty() ? requested_action() : ask_again_soon(number);
}

}  // namespace

bool act_on_signal(int number, void (*action)()) {
    struct sigaction handling {};
    sigaction(number, nullptr, &handling);
    if (handling.sa_handler != SIG_DFL && handling.sa_handler != SIG_IGN) return false;
    requested_action = action;
    handling = {};
    handling.sa_sigaction = on_signal;
    handling.sa_flags = SA_SIGINFO | SA_RESTART;
    return sigaction(number, &handling, nullptr) == 0;
}

}  // namespace pinmalloc::statistics
