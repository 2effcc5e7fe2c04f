#include "cache/backends/user_budget.h"

#include <sys/sem.h>

#include "base/lockable.h"
#include "base/raw_syscall.h"
#include "cache/core/entry.h"

namespace pinmalloc::cache::user_budget {
namespace {

// The semaphore counts in these parts of the limit, since its value stays below 32,768.
constexpr Bytes parts = 16384;
// Just under half: then any process can pin as much as another may keep, beside its rings' queues.
constexpr Bytes parts_to_keep = parts / 2 - parts / 32;

constinit std::atomic<Bytes> part_size{0};  // 0 where no limit binds.
constinit std::atomic<int> semaphore{-1};
constinit std::atomic<std::int64_t> pinned{0};
constinit std::atomic<int> parts_counted{0};  // This process's share of the semaphore's value.
constinit std::atomic<std::uint16_t> born_in{0};

// Threads that race here may have a step refused, which the next call makes up for.
void update_semaphore() {
    const Bytes size = part_size;
    const auto wanted = static_cast<int>(std::min((pinned + size - 1) / size, parts));
    const int step = wanted - parts_counted.exchange(wanted);
    sembuf change{0, static_cast<short>(step), SEM_UNDO | IPC_NOWAIT};
    if (step != 0 && kernel(SYS_semop, semaphore.load(), &change, 1) != 0) parts_counted -= step;
}

// Users of different user namespaces can have the same id, so each id has several keys. One that
// is ours comes before an earlier one that has become free.
int find_semaphore() {
    constexpr unsigned pinm = 0x70696e6d;
    for (const int flags : {0, IPC_CREAT}) {
        for (unsigned nth = 0; nth < 16; ++nth) {
            const int id = semget(static_cast<key_t>(pinm ^ getuid() ^ nth << 28), 1, flags | 0600);
            semid_ds status{};
            if (id >= 0 && semctl(id, 0, IPC_STAT, &status) == 0 &&
                status.sem_perm.cuid == geteuid()) {
                return id;
            }
        }
    }
    return -1;
}

// Without one, the process counts only itself.
void open_semaphore() {
    const int id = find_semaphore();
    if (semaphore.exchange(id) != id) parts_counted = 0;
    update_semaphore();
}

}  // namespace

void join() {
    if (born_in.exchange(generation) != generation) pinned = parts_counted = 0;
    const Bytes lockable = lockable_bytes();
    if (lockable == SIZE_MAX) return;
    part_size = std::max<Bytes>(lockable / parts, 1);
    open_semaphore();
}

void leave() {
    if (semaphore >= 0 && semctl(semaphore, 0, GETVAL) == 0) semctl(semaphore, 0, IPC_RMID);
}

void charge(std::int64_t bytes) {
    pinned += bytes;
    if (part_size != 0) update_semaphore();
}

Bytes allowance() {
    if (part_size == 0) return SIZE_MAX;
    int total = semctl(semaphore, 0, GETVAL);
    if (total < 0 && semaphore >= 0) {  // Another process has left, or the user has logged out.
        open_semaphore();
        total = semctl(semaphore, 0, GETVAL);
    }
    const Bytes others = std::max(total - parts_counted, 0);
    return (parts_to_keep - std::min(others, parts_to_keep)) * part_size;
}

}  // namespace pinmalloc::cache::user_budget
