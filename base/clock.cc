#include "base/clock.h"

#include "base/raw_syscall.h"

namespace pinmalloc {

using namespace std::chrono_literals;

Time now(clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return time.tv_sec * 1s + Time(time.tv_nsec);
}

void sleep_for(Time length) {
    const timespec time{.tv_sec = length / 1s, .tv_nsec = (length % 1s).count()};
    kernel(SYS_nanosleep, &time);
}

// Only sleeping lets a thread of lower real-time priority finish.
void back_off(unsigned round) {
    constexpr unsigned spins = 1000;
    constexpr unsigned yields = 20;
    if (round >= spins + yields) {
        sleep_for(std::min<Time>(20us * (round - spins - yields + 1), 1ms));
    } else if (round >= spins) {
        kernel(SYS_sched_yield);
    }
}

}  // namespace pinmalloc
