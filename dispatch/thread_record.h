// What other threads must be able to see of one thread, and what is too big for its static TLS.
// A thread writes only to its own record, so threads that report do not slow each other; the rare
// thread that must wait for them reads every record. Once a thread has exited, a later one gets it.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>

#include "base/attributes.h"
#include "base/lifeline.h"
#include "base/units.h"

namespace pinmalloc {

// Whether a thread is in a handler. One that has unregistered that handler is `leaving`.
enum class Presence : std::uint8_t { outside, inside, leaving };

inline constexpr std::size_t most_subscribers = 64;
inline constexpr std::size_t most_event_handlers = 256;

struct alignas(128) ThreadRecord {
    // Not 0 while the thread is inside the gate. A signal handler can make it 2.
    std::atomic<unsigned> sections{0};
    std::atomic<pid_t> thread{0};
    std::atomic<const char*> section_name{nullptr};
    std::atomic<std::size_t> reports{0};
    std::atomic<Bytes> reported_bytes{0};
    std::array<std::atomic<Presence>, most_subscribers + most_event_handlers> presence{};

    void* cache_slot = nullptr;  // The registration cache's. It passes on with the record.
    void* verbs_slot = nullptr;  // The same, for the shim.
    std::uint64_t registrations_lost = 0;  // To this thread's releases, for the profiler.
    unsigned number = 0;                   // From 1, for tables that have a row for each thread.
    std::array<char, 400> reason{};
    Lifeline lifeline;
    ThreadRecord* next = nullptr;
};

// Every record that was ever made. None is removed, so the list may be read at any time.
struct ThreadRecords {
    std::atomic<ThreadRecord*> newest;

    template <typename Test>
    bool any(Test test) const {
        ThreadRecord* record = newest;
        while (record != nullptr && !test(*record)) record = record->next;
        return record != nullptr;
    }
    template <typename Visit>
    void for_each(Visit visit) const {
        for (ThreadRecord* each = newest; each != nullptr; each = each->next) visit(*each);
    }
};
extern ThreadRecords thread_records;

// Null if memory has run out. Works in a signal handler, and after the thread's destructors.
ThreadRecord* own_record();

namespace detail {
extern PINMALLOC_THREAD_LOCAL std::atomic<ThreadRecord*> current;
extern ThreadRecord spare;
[[gnu::cold]] ThreadRecord& find_record();
[[gnu::cold]] void return_spare();
}  // namespace detail

// The one that this thread has or is borrowing, or null.
inline ThreadRecord* current_record() { return detail::current.load(std::memory_order_relaxed); }

// For the gate, which cannot fail: a thread with no record borrows the one spare.
inline ThreadRecord& begin_using_record() {
    ThreadRecord* record = current_record();
    return record != nullptr ? *record : detail::find_record();
}
inline void end_using_record(ThreadRecord& record) {
    if (&record == &detail::spare) detail::return_spare();
}

// For a forked child, where only the calling thread lives on.
void free_other_threads_records();

}  // namespace pinmalloc
