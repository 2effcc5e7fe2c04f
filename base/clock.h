// Telling the time, and waiting. Nothing here changes errno or is a cancellation point.
#pragma once

#include <chrono>
#include <ctime>

namespace pinmalloc {

using Time = std::chrono::nanoseconds;

// std::chrono's clocks would need libstdc++.
Time now(clockid_t clock = CLOCK_MONOTONIC);

// Has this library call that clock_gettime from now on, past any wrapper.
void read_clock_with(void* clock_gettime);

// Cheaper, and up to a tick of the kernel behind.
inline std::chrono::milliseconds coarse_now() {
    return std::chrono::duration_cast<std::chrono::milliseconds>(now(CLOCK_MONOTONIC_COARSE));
}

// A signal cuts it short.
void sleep_for(Time length);

// Waits a little, and longer in later rounds.
void back_off(unsigned round);

// Polls, which spares the other side any call to wake us. False if the deadline came first.
template <typename Condition>
bool poll_until(Condition holds, Time deadline = Time::max()) {
    for (unsigned round = 0; !holds(); ++round) {
        if (deadline != Time::max() && now() >= deadline) return false;
        back_off(round);
    }
    return true;
}

}  // namespace pinmalloc
