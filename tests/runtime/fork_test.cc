// A fork at the worst moments.
#include <dlfcn.h>
#include <pinmalloc/pinmalloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/time.h>

#include <array>
#include <cstdio>
#include <random>
#include <thread>

#include "tests/support/concurrency.h"

namespace {

std::atomic<int> forks{0};
volatile sig_atomic_t in_child = 0;

void ring_soon() {
    const itimerval soon{.it_interval = {}, .it_value = {.tv_sec = 0, .tv_usec = 200}};
    setitimer(ITIMER_REAL, &soon, nullptr);
}

// The child returns to whatever was interrupted.
void fork_and_wait(int /*signal*/) {
    const pid_t child = fork();
    in_child = child == 0;
    if (child == 0) return;
    int status = -1;
    if (waitpid(child, &status, 0) != child || status != 0) abort();
    ++forks;
    ring_soon();
}

template <typename Work>
void interrupt_with_forks(Work work) {
    signal(SIGALRM, fork_and_wait);
    ring_soon();
    while (forks < 200 && in_child == 0) work();
    signal(SIGALRM, SIG_IGN);
    if (in_child == 0) return;
    for (int i = 0; i < 20; ++i) work();
    _exit(0);
}

void allocate_and_unmap() {
    free(malloc(3 << 20));
    munmap(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
}

}  // namespace

TEST(a_signal_handler_may_fork_inside_the_heap_and_both_processes_go_on) {
    std::array<void*, 64> blocks{};
    std::minstd_rand random(1);
    interrupt_with_forks([&] {
        void*& block = blocks[random() % blocks.size()];
        free(block);
        block = malloc(size_t{16} << (random() % 20));
        REQUIRE(block != nullptr);
    });
}

TEST(a_signal_handler_may_fork_inside_a_subscription) {
    const auto handler = [](void*, size_t, void*) {};
    REQUIRE(pinmalloc_subscribe([](void*, size_t, void*) {}, nullptr, nullptr) == 0);
    interrupt_with_forks([&] {
        REQUIRE(pinmalloc_subscribe(handler, nullptr, &forks) == 0);
        REQUIRE(pinmalloc_unsubscribe(handler, &forks) == 0);
    });
}

TEST(other_fork_handlers_may_allocate_and_unmap) {
    pthread_atfork(allocate_and_unmap, allocate_and_unmap, allocate_and_unmap);
    test::on_another_thread(allocate_and_unmap);
    ck_assert_int_eq(test::status_of_child(allocate_and_unmap), 0);
}

// fflush(NULL) holds the lock of stdio's list, and looking up libc's munmap has libc patched.
TEST(a_stream_may_have_libc_patched_while_another_thread_forks) {
    static std::atomic<bool> flushing{false};
    static std::atomic<bool> forking{false};
    const auto write = [](void* libc, const char* /*bytes*/, size_t size) -> ssize_t {
        flushing = true;
        while (!forking) sched_yield();
        usleep(20'000);  // For the fork to get as far as it can.
        return dlsym(libc, "munmap") != nullptr ? size : -1;
    };
    REQUIRE(pinmalloc_subscribe([](void*, size_t, void*) {}, nullptr, nullptr) == 0);
    pthread_atfork([] { forking = true; }, nullptr, nullptr);
    FILE* stream =
        fopencookie(dlopen("libc.so.6", RTLD_NOW), "w", {nullptr, write, nullptr, nullptr});
    fputc('x', stream);
    const std::jthread flusher([] { REQUIRE(fflush(nullptr) == 0); });
    while (!flushing) sched_yield();
    ck_assert_int_eq(test::status_of_child([] {}), 0);
}
