/* holder SCENARIO: allocates in known amounts, in functions of known names. It is built without
 * frame pointers. */
/* NOLINTBEGIN(bugprone-signal-handler,bugprone-branch-clone): both are what is tested. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define FUNCTION __attribute__((noinline))

/* Each block leads to the one before it. */
struct block {
    struct block* older;
};
static _Thread_local struct block* newest;

static inline __attribute__((always_inline)) void keep(struct block* block) {
    block->older = newest;
    newest = block;
}

static void free_all(void) {
    while (newest != NULL) {
        struct block* block = newest;
        newest = block->older;
        free(block);
    }
}

FUNCTION void scratch(size_t size) { free(memset(malloc(size), 1, 8)); }

/* Each block is one that scratch() has just freed, so it never comes straight from a refill. */
FUNCTION void hold_small(size_t bytes) {
    for (size_t i = 0; i < bytes / 96; ++i) {
        scratch(96);
        keep(malloc(96));
    }
}

FUNCTION void hold_zeroed(size_t bytes) {
    for (size_t i = 0; i < bytes / 4096; ++i) {
        struct block* block = calloc(1, 4096);
        if (block->older != NULL || ((char*)block)[4095] != 0) abort();
        ((char*)block)[4095] = 1;
        keep(block);
    }
}

FUNCTION void hold_grown(size_t bytes) {
    for (size_t i = 0; i < bytes / 2048; ++i) {
        char* block = realloc(memset(malloc(100), 7, 100), 2048);
        if (block[99] != 7) abort();
        keep((struct block*)block);
    }
}

FUNCTION void hold_large(size_t bytes) {
    for (size_t i = 0; i < bytes / MIB; ++i) keep(aligned_alloc(4096, MIB));
}

FUNCTION void hold_trimmed(size_t bytes) {
    for (size_t i = 0; i < bytes / 1000; ++i) keep(realloc(malloc(1000), 990));
}

FUNCTION void hold_among_churn(size_t bytes) {
    for (size_t i = 0; i < bytes / 4096; ++i) {
        for (int j = 0; j < 200; ++j) scratch(4096);
        keep(malloc(4096));
    }
}

#define FOUR_TIMES(step) step step step step
FUNCTION void hold_at_256_places(void) {
    FOUR_TIMES(FOUR_TIMES(FOUR_TIMES(FOUR_TIMES(keep(malloc(60000));))))
}

/* The samples are far apart by the time that those places call again. */
static void returning(void) {
    hold_at_256_places();
    free_all();
    keep(malloc(512 * MIB));
    hold_at_256_places();
}

FUNCTION void leak(void) { keep(malloc(5 * MIB)); }

static void mixed(void) {
    hold_zeroed(20 * MIB);
    free_all();
    hold_small(60 * MIB);
    hold_zeroed(16 * MIB);
    hold_grown(12 * MIB);
    hold_large(8 * MIB);
}

static void* in_thread(void* unused) {
    (void)unused;
    hold_small(8 * MIB);
    return newest;
}

/* The main thread frees it all. */
static void threads(void) {
    pthread_t all[6];
    void* lists[6];
    for (int i = 0; i < 6; ++i) pthread_create(&all[i], NULL, in_thread, NULL);
    for (int i = 0; i < 6; ++i) pthread_join(all[i], &lists[i]);
    for (int i = 0; i < 6; ++i) {
        newest = lists[i];
        free_all();
    }
}

static void* churn(void* unused) {
    for (;;) {
        scratch(MIB);
        munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    }
    return unused;
}

static void unmap_a_page(int number) {
    (void)number;
    munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
}

/* Another thread is in the profiler for most of the time. */
static void forks_and_signals(void) {
    pthread_t thread;
    signal(SIGUSR1, unmap_a_page);
    pthread_create(&thread, NULL, churn, NULL);
    for (int i = 0; i < 100; ++i) {
        int status = 0;
        pthread_kill(thread, SIGUSR1);
        if (fork() == 0) {
            hold_large(2 * MIB);
            exit(0);
        }
        if (wait(&status) < 0 || status != 0) abort();
    }
}

static void on_signal(int number) { keep(malloc(number * MIB)); }

FUNCTION void interrupted(void) {
    signal(SIGUSR1, on_signal);
    if (raise(SIGUSR1) != 0) abort();
}

/* The compiler must realign this one's stack, and describes its frame with expressions. */
FUNCTION void realigned(size_t length) {
    _Alignas(128) volatile char aligned[128];
    volatile char varying[length];
    aligned[0] = varying[0] = 0;
    hold_large(8 * MIB);
    if (aligned[0] != varying[0]) abort();
}

FUNCTION void call_plugin(const char* path, const char* name, size_t bytes) {
    void* plugin = dlopen(path, RTLD_NOW);
    void* (*function)(size_t) = (void* (*)(size_t))dlsym(plugin, name);
    keep(function(bytes));
    dlclose(plugin);
}

FUNCTION void unmapper(void) {
    for (int i = 0; i < 10; ++i) {
        if (munmap(mmap(NULL, 4 * MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4 * MIB) !=
            0)
            abort();
    }
}

/* Every bit of `path` chooses a call, so no two have the same stack. */
FUNCTION void wander(unsigned path, void (*at_end)(void));
FUNCTION void turn_left(unsigned path, void (*at_end)(void)) { wander(path, at_end); }
FUNCTION void turn_right(unsigned path, void (*at_end)(void)) {
    wander(path, at_end);
    __asm__ volatile("nop");
}
FUNCTION void wander(unsigned path, void (*at_end)(void)) {
    path == 1 ? at_end() : (path % 2 == 0 ? turn_left : turn_right)(path / 2, at_end);
}
static void leave_nothing(void) { scratch(MIB); }
/* A stack with a release to its name cannot be forgotten. */
static void leave_a_release(void) { unmap_a_page(0); }

/* Nothing in its name gives it away. */
FUNCTION void* fetch(size_t size) { return malloc(size); }
FUNCTION void* checked_malloc(size_t size) { return fetch(size); }
FUNCTION void allocate_mesh(void) { keep(checked_malloc(30 * MIB)); }
FUNCTION void read_input(void) { keep(fetch(20 * MIB)); }
FUNCTION void make_index(void) { keep(fetch(10 * MIB)); }

/* Between two snapshots, one function's holdings grow, another's stay, and a third's go. */
static void snapshots(int by_signal) {
    int (*write_profile)(const char*) =
        (int (*)(const char*))dlsym(RTLD_DEFAULT, "pinmalloc_write_profile");
    hold_large(40 * MIB);
    void* passing = fetch(50 * MIB);
    hold_zeroed(4 * MIB);
    if (by_signal ? raise(SIGUSR2) : write_profile(NULL)) abort();
    free(passing);
    hold_zeroed(20 * MIB);
    if (by_signal ? raise(SIGUSR2) : write_profile("heap.%r")) abort();
    if (write_profile("missing/heap") != -1 || errno != ENOENT) abort();
}

/* Many of the signals find the other thread under one of pinmalloc's locks. None may be lost. */
static void snapshots_under_locks(void) {
    pthread_t thread;
    sigset_t only;
    pthread_create(&thread, NULL, churn, NULL);
    sigemptyset(&only);
    sigaddset(&only, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &only, NULL);
    for (int i = 1; i <= 30; ++i) {
        char name[32];
        snprintf(name, sizeof name, "heap.%d", i);
        kill(getpid(), SIGUSR2);
        do usleep(1000);
        while (access(name, F_OK) != 0);
    }
}

int main(int argc, char** argv) {
    const char* scenario = argc > 1 ? argv[1] : "";
    if (strcmp(scenario, "mixed") == 0 || strcmp(scenario, "killed") == 0) mixed();
    if (strcmp(scenario, "killed") == 0) raise(SIGKILL);
    if (strcmp(scenario, "threads") == 0) threads();
    if (strcmp(scenario, "trimmed") == 0) hold_trimmed(20 * MIB);
    if (strcmp(scenario, "churn") == 0) hold_among_churn(100 * MIB);
    if (strcmp(scenario, "returning") == 0) returning();
    if (strcmp(scenario, "forks") == 0) forks_and_signals();
    if (strcmp(scenario, "signal") == 0) interrupted();
    if (strcmp(scenario, "realigned") == 0) realigned(argc);
    if (strcmp(scenario, "unmap") == 0) unmapper();
    if (strcmp(scenario, "plugins") == 0) {
        call_plugin("./first.so", "in_first", 30 * MIB);
        call_plugin("./other.so", "in_other", 20 * MIB);
    }
    if (strcmp(scenario, "wander") == 0) {
        hold_large(8 * MIB);
        for (unsigned path = 1; path < 100000; ++path) wander(path, leave_nothing);
    }
    if (strcmp(scenario, "wrapped") == 0) allocate_mesh(), read_input(), make_index();
    if (strcmp(scenario, "called") == 0) snapshots(0);
    if (strcmp(scenario, "signalled") == 0) snapshots(1);
    if (strcmp(scenario, "locked") == 0) snapshots_under_locks();
    if (strcmp(scenario, "sprawl") == 0) {
        for (unsigned path = 1; path < 40000; ++path) wander(path, leave_a_release);
        hold_large(8 * MIB);
    }
    free_all();
    leak();
    return 0;
}
/* NOLINTEND(bugprone-signal-handler,bugprone-branch-clone) */
