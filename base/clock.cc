#include "base/clock.h"

#include <linux/futex.h>

#include "base/filter.h"

namespace pinmalloc {

using namespace std::chrono_literals;

static constinit std::atomic<int (*)(clockid_t, timespec*)> read_clock{clock_gettime};

void read_clock_with(void* clock_gettime) {
    read_clock = reinterpret_cast<decltype(read_clock)::value_type>(clock_gettime);
}

Time now(clockid_t clock) {
    timespec time{};
    read_clock.load(std::memory_order_relaxed)(clock, &time);
    return time.tv_sec * 1s + Time(time.tv_nsec);
}

// By futex, which every filter allows.
void sleep_for(Time length) {
    const timespec time{.tv_sec = length / 1s, .tv_nsec = (length % 1s).count()};
    const int unchanging = 0;
    kernel(SYS_futex, &unchanging, FUTEX_WAIT_PRIVATE, unchanging, &time);
}

// Only sleeping lets a thread of lower real-time priority finish.
void back_off(unsigned round) {
    constexpr unsigned spins = 1000;
    constexpr unsigned yields = 20;
    if (round >= spins + yields) {
        sleep_for(std::min<Time>(20us * (round - spins - yields + 1), 1ms));
    } else if (round >= spins) {
        optional_call(SYS_sched_yield);
    }
}

}  // namespace pinmalloc
