// What the tests of the hooks share.
#pragma once

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>

#include <array>
#include <atomic>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <span>
#include <string>

#include "base/units.h"
#include "tests/support/concurrency.h"
#include "tests/support/test.h"

namespace test {

using pinmalloc::Bytes;
using pinmalloc::Range;

constexpr int read_write = PROT_READ | PROT_WRITE;
constexpr int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
inline const Bytes one_page = pinmalloc::page_size();

inline char* map(Bytes size, int flags = anonymous, int file = -1, off_t offset = 0) {
    void* pages = mmap(nullptr, size, read_write, flags, file, offset);
    REQUIRE(pages != MAP_FAILED);
    return static_cast<char*>(pages);
}

inline void* attach_segment(Bytes size = one_page, void* address = nullptr, int flags = 0) {
    const int segment = shmget(IPC_PRIVATE, size, 0600);
    if (segment < 0) skip("System V segments are not available");
    void* pages = shmat(segment, address, flags);
    shmctl(segment, IPC_RMID, nullptr);
    REQUIRE(pages != MAP_FAILED);
    return pages;
}

inline int file_of(Bytes size) {
    const int file = memfd_create("test", 0);
    REQUIRE(file >= 0 && ftruncate(file, size) == 0);
    return file;
}

inline std::string beside_program(const char* name) {
    return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

inline void* open_library(const char* name, int flags = RTLD_LAZY) {
    void* library = dlopen(beside_program(name).c_str(), flags);
    if (library == nullptr) ck_abort_msg("%s", dlerror());
    return library;
}

inline void* open_pinmalloc() { return open_library("../../.libs/libpinmalloc.so"); }

template <typename Type>
Type* symbol(void* library, const char* name) {
    void* found = dlsym(library, name);
    REQUIRE(found != nullptr);
    return reinterpret_cast<Type*>(found);
}

inline void install_filter(std::span<sock_filter> rules) {
    const sock_fprog filter{static_cast<unsigned short>(rules.size()), rules.data()};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) {
        skip("seccomp is not available");
    }
}

// From now on this thread's system call `number` ends in `action`, one of SECCOMP_RET_*.
inline void forbid(unsigned number, unsigned action) {
    std::array<sock_filter, 4> rules{{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    }};
    install_filter(rules);
}

// As systemd's MemoryDenyWriteExecute does.
inline void forbid_writable_code() {
    constexpr int set_mdwe = 65;
    if (prctl(set_mdwe, 1, 0, 0, 0) != 0) skip("this kernel has no PR_SET_MDWE");
}

// Runs `body` on a thread that libc starts, and waits until that is gone. `request(sigevent&)` asks
// for the thread, and returns 0 if it could.
template <typename Request>
void run_notifying_thread(Request request, void (*body)(), pthread_attr_t* attributes = nullptr) {
    static std::atomic<pid_t> thread{0};
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD;
    event.sigev_notify_attributes = attributes;
    event.sigev_value.sival_ptr = reinterpret_cast<void*>(body);
    event.sigev_notify_function = [](sigval value) {
        reinterpret_cast<void (*)()>(value.sival_ptr)();
        thread = gettid();
    };
    REQUIRE(request(event) == 0);
    wait_until([] { return thread != 0 && tgkill(getpid(), thread, 0) != 0; });
}

inline int by_timer(sigevent& event) {
    timer_t timer{};
    const itimerspec soon{.it_interval = {}, .it_value = {.tv_sec = 0, .tv_nsec = 1}};
    return timer_create(CLOCK_MONOTONIC, &event, &timer) || timer_settime(timer, 0, &soon, nullptr);
}

}  // namespace test
