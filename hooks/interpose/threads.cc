// When a thread ends, libc discards most of its stack, and later reuses or unmaps the rest, with
// its thread-local storage. So the thread reports all of it on its way out.
#include "hooks/interpose/threads.h"

#include <mqueue.h>
#include <pthread.h>
#include <threads.h>

#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <new>
#include <utility>

#include "dispatch/coverage.h"
#include "dispatch/dispatcher.h"
#include "elf/next.h"
#include "hooks/calls/call.h"
#include "hooks/calls/mappings.h"
#include "hooks/patch/patcher.h"

using namespace pinmalloc;
using namespace pinmalloc::hooks;

namespace {

constinit pthread_once_t key_once = PTHREAD_ONCE_INIT;
constinit pthread_key_t key = 0;
constinit std::atomic<bool> has_key{false};
PINMALLOC_THREAD_LOCAL bool stack_is_settled = false;
[[gnu::used]] PINMALLOC_THREAD_LOCAL Range recorded_stack;

// libc fills in the stack before it allocates, so the answer may be good even after ENOMEM.
Range ask_for_own_stack() {
    pthread_attr_t attributes{};
    void* bottom = nullptr;
    size_t size = 0;
    const bool complete = pthread_getattr_np(pthread_self(), &attributes) == 0;
    pthread_attr_getstack(&attributes, &bottom, &size);
    if (complete) pthread_attr_destroy(&attributes);
    const Range stack = Range::at(bottom, size);
    return stack.contains(address_of(__builtin_frame_address(0))) || complete ? stack : Range{};
}

// The key's value counts the rounds of destructors. Waiting lets others finish with the stack, and
// leaves one round to clean up after the handlers.
void on_thread_exit(void* value) {
    const Address round = address_of(value);
    if (round < PTHREAD_DESTRUCTOR_ITERATIONS - 1) {
        pthread_setspecific(key, pointer_to(round + 1));
        return;
    }
    const Range recorded = std::exchange(recorded_stack, {});
    record(recorded, Kind::unknown);
    if (!anyone_watches()) return;
    const Range stack = recorded.empty() ? ask_for_own_stack() : recorded;
    if (stack.empty()) return drop_coverage(PINMALLOC_SEES_LIBC);
    const Report report(stack);
}

bool make_key() {
    pthread_once(&key_once, [] { has_key = pthread_key_create(&key, on_thread_exit) == 0; });
    return has_key;
}

// What the new thread is to run. Mostly from a pool, since freeing a block would give every thread
// a part of the heap.
struct alignas(64) Launch {
    std::atomic<bool> taken{false};
    bool allocated = false;
    void* routine = nullptr;
    void* argument = nullptr;
    bool libc_owns_stack = false;

    static Launch* make(void* routine, void* argument, bool libc_owns_stack);

    void give_back() {
        if (allocated) return free(this);
        taken.store(false, std::memory_order_release);
    }
};

constinit std::array<Launch, 32> pool;

// DMTCP's wrappers of malloc and free crash in a thread that has not reached DMTCP's start routine.
bool new_thread_may_use_heap() { return !is_watching(Watcher::dmtcp); }

Launch* Launch::make(void* routine, void* argument, bool libc_owns_stack) {
    const auto take = [](Launch& each) {
        return !each.taken.exchange(true, std::memory_order_acquire);
    };
    Launch* launch = std::ranges::find_if(pool, take);
    while (launch == pool.end() && !new_thread_may_use_heap()) {
        sched_yield();
        launch = std::ranges::find_if(pool, take);
    }
    if (launch == pool.end()) {
        void* memory = aligned_alloc(alignof(Launch), sizeof(Launch));
        if (memory == nullptr) return nullptr;
        launch = new (memory) Launch{.allocated = true};
    }
    launch->routine = routine;
    launch->argument = argument;
    launch->libc_owns_stack = libc_owns_stack;
    return launch;
}

template <typename Result>
Result start(void* context) {
    auto* launch = static_cast<Launch*>(context);
    auto* const routine = reinterpret_cast<Result (*)(void*)>(launch->routine);
    void* const argument = launch->argument;
    if (launch->libc_owns_stack) watch_own_stack();
    // Asking allocates, which most threads of most programs can be spared.
    if (anyone_subscribed() && new_thread_may_use_heap()) record_own_stack();
    stack_is_settled = true;
    launch->give_back();
    return routine(argument);
}

// `create(routine, argument)` returns 0 if it has started a thread.
template <typename Result, typename Create>
int create_watched(Result (*routine)(void*), void* argument, bool libc_owns_stack,
                   int out_of_memory, Create create) {
    if (!make_key()) {
        note_bypass(PINMALLOC_SEES_LIBC);
        return create(routine, argument);
    }
    Launch* launch = Launch::make(reinterpret_cast<void*>(routine), argument, libc_owns_stack);
    if (launch == nullptr) return out_of_memory;
    const int status = create(start<Result>, launch);
    if (status != 0) launch->give_back();
    return status;
}

// libc keeps the top of a stack that the program supplies, and never releases that stack.
bool supplies_stack(const pthread_attr_t* attributes) {
    void* bottom = nullptr;
    size_t size = 0;
    return attributes != nullptr && pthread_attr_getstack(attributes, &bottom, &size) == 0 &&
           address_of(bottom) + size != 0;
}

}  // namespace

void hooks::start_watching_threads() {
    stack_is_settled = true;
    if (elf::interposes("pthread_create")) make_key();
}

void hooks::watch_own_stack() {
    if (std::exchange(stack_is_settled, true) || !has_key) return;
    const KeepErrno keep_errno;
    if (pthread_setspecific(key, pointer_to(1)) != 0) drop_coverage(PINMALLOC_SEES_LIBC);
}

void hooks::record_own_stack() {
    if (!recorded_stack.empty() || !has_key || address_of(pthread_getspecific(key)) != 1) return;
    const KeepErrno keep_errno;
    // One that the program supplied need not be whole pages.
    const Range stack = ask_for_own_stack();
    if (stack == stack.whole_pages()) record(recorded_stack = stack, Kind::stack);
}

// The child of a raw clone may run on another stack, with its parent's thread-local storage.
void hooks::report_own_stack() {
    if (!recorded_stack.contains(address_of(__builtin_frame_address(0)))) return;
    const Range recorded = std::exchange(recorded_stack, {});
    record(recorded, Kind::unknown);
    const Report report(recorded);
}

void hooks::forget_other_threads_stacks() {
    forget_stacks();
    record(recorded_stack, Kind::stack);
}

PINMALLOC_WRAPPER int pinmalloc_wrap_pthread_create(pthread_t* thread,
                                                    const pthread_attr_t* attributes,
                                                    void* (*routine)(void*), void* argument) {
    const auto create = [&](void* (*first)(void*), void* context) {
        return elf::next<"pthread_create", decltype(pinmalloc_wrap_pthread_create)>()(
            thread, attributes, first, context);
    };
    return create_watched(routine, argument, !supplies_stack(attributes), EAGAIN, create);
}

PINMALLOC_WRAPPER int pinmalloc_wrap_thrd_create(thrd_t* thread, thrd_start_t routine,
                                                 void* argument) {
    return create_watched(
        routine, argument, true, thrd_nomem, [&](thrd_start_t first, void* context) {
            return elf::next<"thrd_create", decltype(pinmalloc_wrap_thrd_create)>()(thread, first,
                                                                                    context);
        });
}

// A queue's thread frees nothing, so only a patch of libc sees its stack go.
PINMALLOC_WRAPPER int pinmalloc_wrap_mq_notify(mqd_t queue, const sigevent* event) {
    if (event != nullptr && event->sigev_notify == SIGEV_THREAD) note_bypass(PINMALLOC_SEES_LIBC);
    // Before glibc 2.34 it is in librt, which the linker may have dropped in our favour.
    auto* const function = elf::next<"mq_notify", decltype(pinmalloc_wrap_mq_notify)>();
    return function != nullptr ? function(queue, event) : static_cast<int>(to_libc(-ENOSYS));
}
