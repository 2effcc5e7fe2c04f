// The life of a process, from top to bottom: its start, a fork, a restart and its exit.
// libpinmalloc has no other constructor, destructor or fork handler.
#include <pthread.h>

#include "base/clock.h"
#include "base/fence.h"
#include "base/filter.h"
#include "base/message.h"
#include "base/only_thread.h"
#include "base/relaxed.h"
#include "base/setting_problems.h"
#include "base/stdio_lock.h"
#include "dispatch/fork_turns.h"
#include "dispatch/quiesce.h"
#include "dispatch/subscribers.h"
#include "dispatch/thread_record.h"
#include "elf/image.h"
#include "elf/next.h"
#include "hooks/calls/host.h"
#include "hooks/interpose/neighbours.h"
#include "hooks/interpose/one_allocator.h"
#include "hooks/interpose/threads.h"
#include "hooks/interpose/unloading.h"
#include "hooks/interpose/withdraw.h"
#include "hooks/patch/patcher.h"
#include "insight/profile/profiler.h"
#include "insight/statistics/host.h"
#include "insight/statistics/statistics.h"
#include "malloc/core/fork.h"
#include "malloc/core/host.h"
#include "malloc/layers/bystander.h"
#include "malloc/layers/checker.h"
#include "malloc/pages/process_heap.h"
#include "malloc/small/threads.h"
#include "runtime/compat.h"
#include "runtime/memory_manager.h"
#include "runtime/watching.h"

namespace pinmalloc::runtime {
namespace {

using memory_manager::is_bundled;

// ---- The first allocation, which may come before any constructor ----

// For PINMALLOC_DISABLE. Another allocator could not free the blocks that we have handed out.
bool opt_out() {
    if (elf::fully_static() || memory_manager::counter(PINMALLOC_MAPPED_BYTES) != 0) {
        warn(
            "PINMALLOC_DISABLE cannot replace malloc in a program that is static, or that "
            "allocates before libc has started");
        return false;
    }
    if constexpr (is_bundled) heap::stand_aside();
    hooks::withdraw();
    return true;
}

void start_heap() {
    if constexpr (is_bundled) {
        hooks::bind_past_tools();
        // A preloaded tool's wrapper may allocate, and the heap reads the clock under its locks.
        if (void* in_libc = elf::libc_object().definition("clock_gettime"))
            read_clock_with(in_libc);
        const bool bystander = heap::is_bystander();
        // Until libc has set up the environment, each allocation tries again.
        if ((!bystander && trusted_environment() == nullptr) || heap::started.exchange(true))
            return;
        if (bystander) return heap::stand_aside();
        const KeepErrno keep_errno;
        if (settings().disable && opt_out()) return;
        // new and delete must then reach the program's own functions.
        if (!elf::is_first_definition("malloc") || !elf::is_first_definition("free"))
            heap::guard_fast_paths();
        if (settings().profile_wanted()) profile::start();
        if (settings().check) heap::check::start();
        ptmalloc::start();
    }
}

// ---- Start-up, before the program can change its environment or use up the thread keys ----

void warn_of_bad_settings() {
    const Settings& in_use = settings();
    for (auto* entry = trusted_environment(); entry != nullptr && *entry != nullptr; ++entry) {
        if (!may_be_setting(*entry)) continue;
        if (const auto problem = setting_problem(*entry, in_use)) warn("%s", problem->data());
    }
}

// pinmalloc run steps aside for a sanitizer, but cannot see one that a wrapper goes on to start.
void warn_of_hidden_sanitizer() {
    if (is_bundled && elf::is_first_definition("malloc") &&
        elf::next_definition("__interceptor_malloc") != nullptr)
        warn("the sanitizer of %s sees none of its blocks; run it without pinmalloc",
             program_invocation_short_name);
}

void watch_forks();
void after_restart();

[[gnu::constructor(101)]] void start() {
    hooks::bind_past_tools();
    warn_of_bad_settings();
    elf::keep_loaded(&watchers);  // We may be part of a plug-in, and leave hooks everywhere.
    elf::find_list_lock();
    watch_forks();
    if (settings().disable) return memory_manager::prepare();
    warn_of_hidden_sanitizer();
    dmtcp::start(after_restart);
    hooks::withdraw_if_late();
    hooks::replace_libc_allocator_unless_routed();
    hooks::start_watching_threads();
    hooks::start_watching_unloads();
    hooks::start_watching_for_rings();
    memory_manager::prepare();
    statistics::start();
    lam::start();
    feeder::start();
}

// ---- Fork. Our handlers are the innermost, so any other library's may allocate and unmap ----

[[gnu::used]] PINMALLOC_THREAD_LOCAL ForkTurns turns;
[[gnu::used]] PINMALLOC_THREAD_LOCAL StdioLock stdio_lock;
// A child of _Fork or of a raw clone keeps its parent's id here.
constinit Relaxed<long> known_process;

// Such a child may wait for its own, though a thread that it lacks holds one of the heap's locks.
void note_event(Event event) {
    if (event != Event::child || is_only_thread() || optional_call(SYS_getpid) == known_process)
        memory_manager::note_event(event);
}

void before_fork() {
    memory_manager::note_event(Event::child);
    turns.before_fork();
    if (!turns.takes_own_locks()) return;
    stdio_lock.lock();
    hooks::patch_mutex.lock();
    if constexpr (is_bundled) heap::before_fork();
}

void after_fork_in_parent() {
    if (turns.takes_own_locks()) {
        if constexpr (is_bundled) heap::after_fork_in_parent();
        hooks::patch_mutex.unlock();
        stdio_lock.unlock();
    }
    turns.after_fork_in_parent();
}

void after_fork_in_child() {
    known_process = optional_call(SYS_getpid);
    if (turns.takes_own_locks()) {
        if constexpr (is_bundled) heap::after_fork_in_child();
        hooks::patch_mutex.reset();
        stdio_lock.reset();
        unlock_subscribers_in_child();
    }
    elf::unlock_list_in_child();
    hooks::forget_other_threads_stacks();
    free_other_threads_records();
    forget_others_quiesce();
    turns.after_fork_in_child();
    if constexpr (is_bundled) profile::after_fork_in_child();
    statistics::after_fork_in_child();
}

void watch_forks() {
    static constinit std::atomic<bool> watching{false};
    if (watching.exchange(true)) return;
    known_process = optional_call(SYS_getpid);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

// ---- Restart from a checkpoint, in a new process of the kernel's, perhaps on another machine ----

void after_restart() {
    prepare_fences();
    if constexpr (is_bundled) heap::process_heap.after_restart();
    for_each_participant([](Participant& each) { each.after_restart(); });
}

}  // namespace

// What pthread_atfork calls. The innermost handlers are the first to be registered, and other
// libraries' constructors may run before ours. A fully static program has libc's own.
extern "C" PINMALLOC_REPLACEABLE int __register_atfork(void (*prepare)(), void (*parent)(),
                                                       void (*child)(), void* object) {
    watch_forks();
    // dlsym would wait for any dlopen, whose constructors may be waiting for this thread.
    auto* next = elf::next<"__register_atfork", decltype(__register_atfork)>();
    return next != nullptr ? next(prepare, parent, child, object) : ENOMEM;
}

// ---- Exit, after the program's destructors, and before those of most of its libraries ----

[[gnu::destructor(101)]] static void finish() {
    statistics::finish_after_destructors();
    feeder::finish();
    if constexpr (is_bundled) heap::check::finish();
}

}  // namespace pinmalloc::runtime

// ---- What the lower folders call ----

namespace pinmalloc {

constinit const heap::Host heap::host{
    .start = runtime::start_heap,
    .watch_own_stack = hooks::watch_own_stack,
    .size_of_foreign_block = hooks::size_of_ucx_block,
    .others_listen = hooks::others_listen,
    .observe = statistics::observe,
    .allocate_sampled = memory_manager::is_bundled ? profile::allocate : nullptr,
    .reallocate_sampled = memory_manager::is_bundled ? profile::reallocate : nullptr,
    .before_free = memory_manager::is_bundled ? profile::before_free : nullptr,
};

constinit const statistics::Host statistics::host{
    .manager_counter = memory_manager::counter,
    .start_watching = runtime::start_watching,
    .fed_stacks = feeder::fed_stacks,
};

constinit const hooks::Host hooks::host{
    .note_mark = memory_manager::note_mark,
    .note_event = runtime::note_event,
    .heap_holds = memory_manager::holds,
    .loader_hook = hooks::loader_hook,
};

}  // namespace pinmalloc
