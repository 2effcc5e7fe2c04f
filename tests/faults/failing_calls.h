// Makes real system calls fail, one after another. seccomp holds each call of one thread until
// another thread has given its verdict.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <cstdio>

#include <cerrno>
#include "tests/support/concurrency.h"

namespace test {

struct Fault {
    long call;  // SYS_*
    int error;
    bool lasting;  // Whether all later calls fail too.
};

namespace detail {

inline int intercept(long call) {
    std::array<sock_filter, 4> rules{{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<unsigned>(call), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    }};
    const sock_fprog filter{rules.size(), rules.data()};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
}

enum Exit { fault_was_met, check_failed, too_few_calls = 50, no_seccomp };

template <typename Suffer, typename Recover>
[[noreturn]] void run_with_fault(Fault fault, unsigned spared, Suffer suffer, Recover recover) {
    std::atomic<int> listener = -1;
    std::atomic<bool> over = false;
    std::atomic<bool> met = false;
    const std::jthread victim([&] {
        if ((listener = intercept(fault.call)) < 0) _exit(no_seccomp);
        listener.notify_one();
        suffer();
        over = true;
        recover();
        _exit(met ? fault_was_met : too_few_calls);
    });
    listener.wait(-1);
    // A call that was interrupted meanwhile comes again.
    const auto exchange = [&](unsigned long request, void* message) {
        if (ioctl(listener, request, message) == 0) return true;
        if (errno != ENOENT && errno != EINTR) _exit(no_seccomp);
        return false;
    };
    for (unsigned calls = 0;;) {
        seccomp_notif call{};
        if (!exchange(SECCOMP_IOCTL_NOTIF_RECV, &call)) continue;
        seccomp_notif_resp verdict{};
        verdict.id = call.id;
        if (!over && (fault.lasting ? calls >= spared : calls == spared)) {
            met = true;
            verdict.error = -fault.error;
        } else {
            verdict.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
        }
        if (exchange(SECCOMP_IOCTL_NOTIF_SEND, &verdict)) ++calls;
    }
}

}  // namespace detail

// Runs `suffer` in one child after another, failing its first such call, then its second, and so
// on. `recover` follows with the fault lifted. Returns how many calls there were.
template <typename Suffer, typename Recover>
unsigned fail_each_in_turn(Fault fault, Suffer suffer, Recover recover) {
    for (unsigned spared = 0;; ++spared) {
        const int status =
            status_of_child([&] { detail::run_with_fault(fault, spared, suffer, recover); });
        if (status == W_EXITCODE(detail::too_few_calls, 0)) return spared;
        if (status == W_EXITCODE(detail::no_seccomp, 0)) skip("seccomp cannot hold calls here");
        if (status == 0) continue;
        // Check keeps one message for a case, which is the child's if it left one.
        printf("# call %u of number %ld failed; wait status %d\n", spared, fault.call, status);
        fflush(stdout);
        _exit(detail::check_failed);
    }
}

}  // namespace test
