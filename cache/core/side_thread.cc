#include "cache/core/side_thread.h"

#include <pthread.h>

#include <atomic>
#include <cerrno>

#include "base/guards.h"
#include "base/pool.h"
#include "base/raw_syscall.h"
#include "base/relaxed.h"

namespace pinmalloc::cache::side_thread {
namespace {

constinit pthread_once_t key_once = PTHREAD_ONCE_INIT;
constinit pthread_key_t key = 0;  // A keeper's value is its thread id.
constinit Published<bool> has_key;
constinit std::atomic<unsigned> keepers{0};
constinit Published<void (*)()> stopper;

constinit pthread_t thread{};
constinit Range stack;  // It serves each later thread too.

void* own_id() { return pointer_to(kernel(SYS_gettid)); }

bool is_keeper() { return has_key && pthread_getspecific(key) != nullptr; }

void at_end_of_keeper(void* /*unused*/) {
    if (void (*const stop)() = stopper; --keepers == 0 && stop != nullptr) stop();
}

// Mostly the main thread, so short-lived users do not start and stop the side thread in turn.
[[gnu::constructor]] void keep_from_the_start() {
    keep();
    pthread_atfork(nullptr, nullptr, forget_in_child);  // The caches' own comes with the first.
}

// A plug-in that holds our archive can be unloaded until its first cache is made.
[[gnu::destructor]] void forget_keepers() {
    if (stopper == nullptr && has_key.exchange(false)) pthread_key_delete(key);
}

// libc takes the program's thread-local storage from the top of a stack, and says EINVAL if that
// does not fit. It leaves little more, so the frames have their room below what it is told of.
int start_on_stack(void* (*run)(void*)) {
    constexpr Bytes for_frames = 64_KiB;
    constexpr Bytes largest_stack = 1_GiB;
    for (Bytes size = 2 * for_frames; size <= largest_stack; size *= 2) {
        if (stack.empty()) stack = Range::at(map_sparse(size), size);
        if (stack.begin == 0) return stack = {}, ENOMEM;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        int error = pthread_attr_setstack(&attributes, pointer_to(stack.begin + for_frames),
                                          stack.size() - for_frames);
        if (error == 0) error = pthread_create(&thread, &attributes, run, nullptr);
        pthread_attr_destroy(&attributes);
        if (error != EINVAL) return error;
        kernel(SYS_munmap, stack.begin, stack.size());
        stack = {};
    }
    return EINVAL;
}

}  // namespace

int start(void* (*run)(void*), void (*stop)()) {
    stopper = stop;
    const NoSignals no_signals;
    return start_on_stack(run);
}

void join() { pthread_join(thread, nullptr); }

bool keep() {
    pthread_once(&key_once, [] { has_key = pthread_key_create(&key, at_end_of_keeper) == 0; });
    if (is_keeper()) return true;
    if (!has_key || pthread_setspecific(key, own_id()) != 0) return false;
    ++keepers;
    return true;
}

// The child of a raw clone may have its parent's thread-local storage.
void before_raw_exit() {
    if (has_key && pthread_getspecific(key) == own_id()) at_end_of_keeper(nullptr);
}

// libc may still list the parent's thread, whose record lies in that stack.
void forget_in_child() {
    keepers = is_keeper() && pthread_setspecific(key, own_id()) == 0 ? 1 : 0;
    stack = {};
}

}  // namespace pinmalloc::cache::side_thread
