// What a worker may do next.
#include <dlfcn.h>
#include <iconv.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <thread>
#include <utility>

#include "tests/soak/plugin.h"
#include "tests/soak/worker.h"

namespace soak {
namespace {

Count handler_calls, signals_begun, signals_ended;
thread_local bool must_not_allocate = false;

Device& any_device(Worker& worker) {
    return worker.dice.one_in(4) ? worker.world->tight : worker.world->roomy;
}

// Never waits for one, so that a thread may hold several.
World::Slot& lock_a_slot(Worker& worker, std::span<World::Slot* const> held = {}) {
    for (;;) {
        World::Slot& slot = worker.world->slots[worker.dice.below(worker.world->slots.size())];
        if (std::ranges::count(held, &slot) == 0 && slot.mutex.try_lock()) return slot;
    }
}

template <typename Use>
void with_a_buffer(Worker& worker, Use use) {
    World::Slot& slot = lock_a_slot(worker);
    const std::lock_guard locked(slot.mutex, std::adopt_lock);
    use(slot.buffer);
}

template <Buffer::Kind kind>
void renew(Worker& worker) {
    with_a_buffer(worker, [&](Buffer& buffer) {
        buffer.renew(kind, worker.dice);
        buffer.transfer(any_device(worker), worker.dice);
    });
}

template <void (Buffer::*change)(Dice&)>
void change_between_transfers(Worker& worker) {
    with_a_buffer(worker, [&](Buffer& buffer) {
        Device& device = any_device(worker);
        buffer.transfer(device, worker.dice);
        (buffer.*change)(worker.dice);
        buffer.transfer(device, worker.dice);
    });
}

void transfer(Worker& worker) {
    with_a_buffer(worker,
                  [&](Buffer& buffer) { buffer.transfer(any_device(worker), worker.dice); });
}

void drop(Worker& worker) {
    with_a_buffer(worker, [](Buffer& buffer) { buffer.drop(); });
}

void drop_deferred(Worker& worker) {
    pinmalloc_defer_begin();
    drop(worker);
    pinmalloc_defer_end();
}

void fill_and_transfer(Worker& worker, Memory memory, const char* what) {
    const Pattern contents(worker.dice);
    contents.fill(memory);
    any_device(worker).round_trip(memory, contents, what, worker.dice);
}

// Fills slabs, and empties those that the previous caller filled.
void replace_crowd(Worker& worker) {
    std::vector<SmallBlock> crowd(worker.dice.size(14));
    const Bytes largest = worker.dice.size(10);
    for (SmallBlock& block : crowd) {
        const Bytes size = 1 + worker.dice.below(largest);
        block = {{new char[size], size}, Pattern(worker.dice)};
        block.contents.fill(block.memory);
    }
    {
        const std::lock_guard locked(worker.world->crowd_mutex);
        crowd.swap(worker.world->crowd);
    }
    for (const SmallBlock& block : crowd) {
        MUST(block.contents.is_in(block.memory));
        if (worker.dice.one_in(500)) fill_and_transfer(worker, block.memory, "a small block");
        delete[] block.memory.data();
    }
}

void use_stack(Worker& worker) {
    std::array<char, 128_KiB> local;
    fill_and_transfer(worker, local, "a stack");
}

void use_segment(Worker& worker) {
    const Bytes size = worker.dice.size(18);
    const int segment = shmget(IPC_PRIVATE, size, 0600);
    void* start = shmat(segment, nullptr, 0);
    MUST(shmctl(segment, IPC_RMID, nullptr) == 0 && start != MAP_FAILED);
    fill_and_transfer(worker, {static_cast<char*>(start), size}, "a System V segment");
    MUST(shmdt(start) == 0);
}

void transfer_plugin_data(Worker& worker, bool outlives_dlclose) {
    void* handle = dlopen(worker.world->plugin, RTLD_NOW);
    if (handle == nullptr) give_up("%s", dlerror());
    auto* data = static_cast<char*>(dlsym(handle, "plugin_data"));
    MUST(data != nullptr);
    fill_and_transfer(worker, {data, plugin_data_size}, "a plug-in's data");
    if (outlives_dlclose) reinterpret_cast<void (*)()>(dlsym(handle, "stay_until_thread_exits"))();
    MUST(dlclose(handle) == 0);
}

// One thread at a time, so that each dlclose unmaps it.
void use_plugin(Worker& worker) {
    const std::lock_guard locked(worker.world->plugin_mutex);
    transfer_plugin_data(worker, false);
}

// The loader unloads it along with the next object, here one of iconv's modules.
void use_plugin_that_goes_later(Worker& worker) {
    const std::lock_guard locked(worker.world->plugin_mutex);
    std::thread([&] { transfer_plugin_data(worker, true); }).join();
    for (const char* set : {"KOI8-U", "IBM437", "MACINTOSH", "TIS-620", "VISCII"}) {
        iconv_t converter = iconv_open("UTF-8", set);
        if (converter != MAP_FAILED) iconv_close(converter);
    }
    transfer_plugin_data(worker, false);
}

// Both take the loader's locks, which a fork may then find held.
void look_up_and_throw(Worker& /*worker*/) {
    MUST(dlsym(RTLD_DEFAULT, "munmap") != nullptr);
    try {
        throw std::runtime_error("thrown");
    } catch (const std::exception& error) {
        MUST(error.what()[0] == 't');
    }
}

// It comes and goes among the other threads' releases.
void use_a_new_cache(Worker& worker) {
    Device own({.max_bytes = 1_MiB, .max_count = 8});
    with_a_buffer(worker, [&](Buffer& buffer) {
        buffer.transfer(own, worker.dice);
        buffer.replace_pages(worker.dice);
        buffer.transfer(own, worker.dice);
    });
}

void use_pool(Worker& worker) { worker.world->pool.replace_block(any_device(worker), worker.dice); }

// Its memory soon serves something else, for which the other caches must have no key left.
void use_a_new_pool(Worker& worker) {
    std::vector<char> region(worker.dice.one_in(2) ? 256_KiB : 0);
    Pool pool(worker.world->roomy, region);
    for (int i = 0; i < 8; ++i) pool.replace_block(any_device(worker), worker.dice);
}

void map_and_unmap() {
    MUST(munmap(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1) == 0);
}

void unmap_in_signal_handler(int /*signal*/) {
    ++signals_begun;
    const bool outer = std::exchange(must_not_allocate, true);
    map_and_unmap();
    must_not_allocate = outer;
    ++signals_ended;
}

// It lands on whichever thread is running a millisecond from now, wherever that is.
void send_a_signal(Worker& /*worker*/) {
    signal(SIGPROF, unmap_in_signal_handler);
    const itimerval soon{.it_interval = {}, .it_value = {.tv_sec = 0, .tv_usec = 1000}};
    itimerval pending{};
    MUST(getitimer(ITIMER_PROF, &pending) == 0);
    if (!timerisset(&pending.it_value)) MUST(setitimer(ITIMER_PROF, &soon, nullptr) == 0);
}

void live_as_child(Worker& worker, std::span<World::Slot* const> held) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    Device own({.max_bytes = 4_MiB, .max_count = 32});
    for (World::Slot* slot : held) {
        if (slot == held[held.size() / 2]) malloc_trim(0);
        if (slot->buffer.is_shared()) continue;
        slot->buffer.transfer(own, worker.dice);
        slot->buffer.renew(Buffer::Kind::block, worker.dice);
        slot->buffer.transfer(own, worker.dice);
    }
}

// The kernel copies pinned pages one by one while other threads go on writing, so a child can trust
// only the buffers that were held throughout the fork.
void fork_a_child(Worker& worker) {
    std::array<World::Slot*, 20> held{};
    for (World::Slot*& slot : held) slot = &lock_a_slot(worker, held);
    const pid_t child = fork();
    MUST(child >= 0);
    if (child == 0) {
        live_as_child(worker, held);
        _exit(0);
    }
    for (World::Slot* slot : held) slot->mutex.unlock();
    int status = 0;
    MUST(waitpid(child, &status, 0) == child);
    if (status != 0) give_up("a forked child ended with wait status %#x", status);
}

void hear(void* /*address*/, size_t /*length*/, void* worker) {
    ++handler_calls;
    if (!static_cast<Worker*>(worker)->subscribed) give_up("a handler ran after its unsubscribe");
}

// Does what only pinmalloc lets a handler do.
void hear_and_allocate(void* address, size_t length, void* worker) {
    if (!std::exchange(must_not_allocate, true)) {
        free(malloc(length % 3_MiB));
        if (handler_calls % 64 == 0) map_and_unmap();
        must_not_allocate = false;
    }
    hear(address, length, worker);
}

void toggle_subscription(Worker& worker) {
    if (worker.subscribed.exchange(true)) return unsubscribe(worker);
    MUST(pinmalloc_subscribe(hear_and_allocate, hear, &worker) == 0);
}

void quiesce(Worker& /*worker*/) {
    MUST(pinmalloc_quiesce(-1) == 0);
    const auto activity = [] { return handler_calls + pinmalloc_counter(PINMALLOC_REPORTS); };
    const std::size_t signals_before = signals_ended;
    const std::size_t before = activity();
    usleep(1000);
    // A signal handler that has interrupted one of pinmalloc's locks is let through.
    if (activity() != before && signals_begun == signals_before)
        give_up("a release got past a quiesce");
    MUST(pinmalloc_resume() == 0);
}

void trim(Worker& /*worker*/) { malloc_trim(0); }

}  // namespace

void unsubscribe(Worker& worker) {
    MUST(pinmalloc_unsubscribe(hear_and_allocate, &worker) == 0);
    worker.subscribed = false;
}

// A trim or a quiesce wipes out what might have gone stale, so those are rare.
std::span<Action> actions() {
    static std::array<Action, 23> table{{
        {"allocate", 2500, renew<Buffer::Kind::block>},
        {"map", 500, renew<Buffer::Kind::mapping>},
        {"map a file", 150, renew<Buffer::Kind::file>},
        {"map by inline calls", 100, renew<Buffer::Kind::unseen>},
        {"realloc or mremap", 1200, change_between_transfers<&Buffer::resize>},
        {"replace pages", 1200, change_between_transfers<&Buffer::replace_pages>},
        {"transfer again", 3000, transfer},
        {"free or unmap", 800, drop},
        {"the same, deferring", 100, drop_deferred},
        {"churn small blocks", 50, replace_crowd},
        {"use the stack", 200, use_stack},
        {"attach a segment", 50, use_segment},
        {"load a plug-in", 50, use_plugin},
        {"have it unloaded later", 5, use_plugin_that_goes_later},
        {"look up and throw", 100, look_up_and_throw},
        {"make a cache", 10, use_a_new_cache},
        {"use a pool", 600, use_pool},
        {"make a pool", 30, use_a_new_pool},
        {"send a signal", 200, send_a_signal},
        {"(un)subscribe", 100, toggle_subscription},
        {"trim", 3, trim},
        {"quiesce", 3, quiesce},
        {"fork", 2, fork_a_child},
    }};
    return table;
}

}  // namespace soak
