#include "dispatch/thread_record.h"

#include <sys/syscall.h>

#include "base/clock.h"
#include "base/filter.h"
#include "base/pool.h"

namespace pinmalloc {

PINMALLOC_THREAD_LOCAL std::atomic<ThreadRecord*> detail::current{nullptr};
constinit ThreadRecord detail::spare;

namespace {

using detail::current;
using detail::spare;

// Trying only a few keeps a thread's start quick, and still bounds the share of idle records.
constexpr unsigned records_to_try = 8;

constinit Arena arena;
constinit std::atomic<unsigned> records_made{0};
constinit std::atomic<bool> spare_is_lent{false};
constinit std::atomic<ThreadRecord*> next_to_try{nullptr};

// Where a filter may forbid the call, libc's record will do: the id of a thread's clock holds it.
pid_t thread_id() {
    if (const long id = optional_call(SYS_gettid); !is_error(id)) return static_cast<pid_t>(id);
    clockid_t clock = 0;
    pthread_getcpuclockid(pthread_self(), &clock);
    return ~(clock >> 3);
}

ThreadRecord* take_from_exited_thread() {
    for (unsigned tries = 0; tries < records_to_try; ++tries) {
        ThreadRecord* record = next_to_try;
        if (record == nullptr || record == &spare) record = thread_records.newest;
        if (record == &spare) break;
        next_to_try = record->next;
        if (record->lifeline.try_hold()) return record;
    }
    return nullptr;
}

ThreadRecord* make_record() {
    ThreadRecord* record = arena.make<ThreadRecord>();
    if (record == nullptr) return nullptr;
    record->number = ++records_made;
    record->lifeline.reset();
    record->lifeline.try_hold();
    record->next = thread_records.newest;
    while (!thread_records.newest.compare_exchange_weak(record->next, record)) {
    }
    return record;
}

}  // namespace

constinit ThreadRecords thread_records{&spare};

ThreadRecord* own_record() {
    if (ThreadRecord* record = current_record()) [[likely]]
        return record != &spare ? record : nullptr;
    ThreadRecord* record = take_from_exited_thread();
    if (record == nullptr) record = make_record();
    if (record == nullptr) return nullptr;
    record->thread.exchange(thread_id());
    return current = record;
}

ThreadRecord& detail::find_record() {
    while (current_record() == nullptr && own_record() == nullptr) {
        if (spare_is_lent.exchange(true)) {
            sleep_for(std::chrono::microseconds(100));
        } else {
            current = &spare;
            spare.thread = thread_id();
        }
    }
    return *current_record();
}

void detail::return_spare() {
    if (spare.sections != 0) return;
    current = nullptr;
    spare_is_lent = false;
}

void free_other_threads_records() {
    spare_is_lent = current == &spare;
    thread_records.for_each([](ThreadRecord& record) {
        if (&record == current) {
            record.thread = thread_id();
            record.lifeline.reset();
            record.lifeline.try_hold();
        } else if (record.thread != 0) {  // Looking first spares the child a copy of the page.
            record.thread = 0;
            record.sections = 0;
            for (std::atomic<Presence>& presence : record.presence)
                presence.store(Presence::outside, std::memory_order_relaxed);
            record.lifeline.reset();
        }
    });
}

}  // namespace pinmalloc
