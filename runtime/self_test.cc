#include "runtime/self_test.h"

#include <fcntl.h>
#include <glob.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <cstdlib>

#include "base/readable.h"
#include "dispatch/dispatcher.h"
#include "runtime/watching.h"

namespace pinmalloc::runtime {
namespace {

constexpr int read_write = PROT_READ | PROT_WRITE;
constexpr int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
constexpr Bytes block_size = 64_MiB;

// Through pointers, so that the compiler neither drops a call nor assumes that it stays away from
// us.
void* (*volatile const allocate)(size_t) = malloc;
void (*volatile const deallocate)(void*) = free;

// Follows one page, and the reports that the testing thread makes.
struct Witness {
    std::atomic<pthread_t> thread{pthread_self()};
    std::atomic<Address> page{0};
    std::atomic<bool> in_time{false};
    std::atomic<unsigned> reports{0};
    std::atomic<bool (*)(Witness&, Range)> on_report{nullptr};  // Once, for the page's report.
    std::atomic<bool> verdict{false};

    // Touches the very start of a page, since an emulator may split it into smaller ones.
    void follow(void* address) {
        const Address start = align_up(address_of(address), page_size());
        *pointer_to<volatile char>(start) = 1;
        page = start;
    }

    static void hear(void* address, size_t length, void* context) {
        auto& self = *static_cast<Witness*>(context);
        const Range range = Range::at(address, length);
        if (self.thread == pthread_self()) ++self.reports;
        if (!range.contains(self.page) || !holds_data(self.page)) return;
        self.in_time = true;
        if (auto* act = self.on_report.exchange(nullptr)) self.verdict = act(self, range);
    }
};

enum class Outcome { proved, disproved, not_run };

Outcome proved_if(bool holds) { return holds ? Outcome::proved : Outcome::disproved; }

// `release(page, file)` releases the one page of a mapping, and returns whether the call worked.
template <bool of_file, auto release>
Outcome mapping_trial(Witness& witness) {
    const int file = of_file ? memfd_create("pinmalloc self-test", MFD_CLOEXEC) : -1;
    const bool ready = !of_file || (file >= 0 && ftruncate(file, page_size()) == 0);
    void* page =
        ready ? mmap(nullptr, page_size(), read_write, of_file ? MAP_SHARED : anonymous, file, 0)
              : MAP_FAILED;
    Outcome outcome = Outcome::not_run;
    if (page != MAP_FAILED) {
        witness.follow(page);
        const Address left = release(page, file);
        if (left != address_of(MAP_FAILED)) outcome = proved_if(witness.in_time);
        if (left != 0) munmap(outcome == Outcome::not_run ? page : pointer_to(left), page_size());
    }
    if (file >= 0) close(file);
    return outcome;
}

// What a release leaves to be unmapped: a page, nothing, or MAP_FAILED if the call failed.
Address leaving(void* page, long status) { return address_of(status == 0 ? page : MAP_FAILED); }

Address by_munmap(void* page, int /*file*/) { return leaving(nullptr, munmap(page, page_size())); }
Address by_syscall(void* page, int /*file*/) {
    return leaving(nullptr, syscall(SYS_munmap, page, page_size()));
}
Address by_madvise(void* page, int /*file*/) {
    return leaving(page, madvise(page, page_size(), MADV_DONTNEED));
}
Address by_mmap(void* page, int /*file*/) {
    return address_of(mmap(page, page_size(), read_write, anonymous | MAP_FIXED, -1, 0));
}
Address by_mremap(void* page, int /*file*/) {
    void* grown = mremap(page, page_size(), 2 * page_size(), MREMAP_MAYMOVE);
    if (grown != MAP_FAILED) munmap(static_cast<char*>(grown) + page_size(), page_size());
    return address_of(grown);
}
Address by_ftruncate(void* page, int file) { return leaving(page, ftruncate(file, 0)); }
Address by_hole(void* page, int file) {
    return leaving(page,
                   fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, page_size()));
}

Outcome segment_trial(Witness& witness) {
    const int segment = shmget(IPC_PRIVATE, page_size(), 0600);
    // Where there are no segments, none can be detached unseen.
    if (segment < 0) return errno == ENOSYS ? Outcome::proved : Outcome::not_run;
    void* page = shmat(segment, nullptr, 0);
    shmctl(segment, IPC_RMID, nullptr);
    if (page == MAP_FAILED) return Outcome::not_run;
    witness.follow(page);
    shmdt(page);
    return proved_if(witness.in_time);
}

void* use_stack(void* witness) {
    // Well below the frames that run at the thread's exit.
    std::array<char, 256_KiB> buffer;
    static_cast<Witness*>(witness)->follow(buffer.data());
    return nullptr;
}

Outcome stack_trial(Witness& witness) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 2_MiB);
    pthread_t thread{};
    errno = pthread_create(&thread, &attributes, use_stack, &witness);
    pthread_attr_destroy(&attributes);
    if (errno != 0) return Outcome::not_run;
    pthread_join(thread, nullptr);
    return proved_if(witness.in_time);
}

// `judge(witness, block)` frees a large block, whose middle page is followed.
template <auto judge>
Outcome heap_trial(Witness& witness) {
    auto* block = static_cast<char*>(allocate(block_size));
    if (block == nullptr) return Outcome::not_run;
    witness.follow(block + block_size / 2);
    const bool holds = judge(witness, block);
    malloc_trim(0);
    return proved_if(holds);
}

void free_and_trim(void* block) {
    deallocate(block);
    malloc_trim(0);
}

// Another allocator may well keep the page, and then nothing is owed.
bool free_is_seen(Witness& witness, void* block) {
    free_and_trim(block);
    return witness.in_time || holds_data(witness.page);
}

template <auto act>
bool in_handler(Witness& witness, void* block) {
    witness.on_report = act;
    free_and_trim(block);
    return witness.verdict;
}

bool can_allocate(Witness& /*witness*/, Range /*range*/) {
    void* block = allocate(1_MiB);
    deallocate(block);
    return block != nullptr;
}

bool range_is_withheld(Witness& /*witness*/, Range range) {
    void* block = allocate(block_size / 2);
    const bool apart = !Range::at(block, block_size / 2).overlaps(range);
    deallocate(block);
    return apart;
}

bool frees_wait(Witness& witness, Range /*range*/) {
    const unsigned before = witness.reports;
    free_and_trim(allocate(block_size));
    return witness.reports == before;
}

bool free_by_libc_waits(Witness& witness, void* block) {
    glob_t paths{};
    paths.gl_pathv = static_cast<char**>(block);
    const unsigned before = witness.reports;
    globfree(&paths);
    return witness.reports == before;
}

bool deferred_free_waits(Witness& witness, void* block) {
    const unsigned before = witness.reports;
    defer_begin();
    free_and_trim(block);
    const bool waited = witness.reports == before && holds_data(witness.page);
    defer_end();
    return waited;
}

struct Trial {
    unsigned flag;
    Outcome (*run)(Witness&);
    const char* complaint;
};

constexpr auto trials = std::to_array<Trial>({
    {PINMALLOC_SEES_HEAP, heap_trial<free_is_seen>,
     "free of a large block was not reported in time"},
    {PINMALLOC_SEES_MAPPINGS, mapping_trial<false, by_munmap>, "munmap was not reported in time"},
    {PINMALLOC_SEES_MAPPINGS, mapping_trial<false, by_madvise>, "madvise was not reported in time"},
    {PINMALLOC_SEES_MAPPINGS, mapping_trial<false, by_mmap>, "MAP_FIXED was not reported in time"},
    {PINMALLOC_SEES_MAPPINGS, mapping_trial<false, by_mremap>, "mremap was not reported in time"},
    {PINMALLOC_SEES_MAPPINGS, segment_trial, "shmdt was not reported in time"},
    {PINMALLOC_SEES_FILES, mapping_trial<true, by_ftruncate>, "ftruncate was not reported in time"},
    {PINMALLOC_SEES_FILES, mapping_trial<true, by_hole>, "a punched hole was not reported in time"},
    {PINMALLOC_SEES_SYSCALL, mapping_trial<false, by_syscall>,
     "syscall(SYS_munmap) was not reported in time"},
    {PINMALLOC_SEES_LIBC, stack_trial, "a thread's stack was not reported in time"},
    {PINMALLOC_RULE_UNLOCKED, heap_trial<in_handler<can_allocate>>, "a handler could not allocate"},
    {PINMALLOC_RULE_BRACKETED, heap_trial<in_handler<range_is_withheld>>,
     "a range was handed out during its release"},
    {PINMALLOC_RULE_NOT_REENTERED, heap_trial<in_handler<frees_wait>>,
     "a handler's own free was reported"},
    {PINMALLOC_RULE_SAFE_MOMENTS, heap_trial<free_by_libc_waits>,
     "a free made by libc was reported"},
    {PINMALLOC_RULE_DEFERRABLE, heap_trial<deferred_free_waits>, "a deferred free was released"},
});

Failure run(const Trial& trial) {
    Witness witness;
    const Subscriber subscriber{.before = Witness::hear, .context = &witness};
    if (const Failure failure = subscribe(subscriber)) return failure;
    const Outcome outcome = trial.run(witness);
    const int error = errno;
    (void)unsubscribe(subscriber);
    if (outcome == Outcome::not_run) return {error, "a call that the self-test needs has failed"};
    return outcome == Outcome::proved ? Failure{} : Failure{ENOTSUP, trial.complaint};
}

}  // namespace

Failure self_test(unsigned flags) {
    const NoCancellation no_cancellation;
    unsigned known = 0;
    for (const Trial& trial : trials) known |= trial.flag;
    if ((flags & ~known) != 0) return {EINVAL, "this is not a flag of pinmalloc_coverage()"};
    if (const Failure failure = start_watching()) return failure;
    // Trying a rule that does not hold could hang.
    if ((flags & ~coverage()) != 0)
        return {ENOTSUP, "pinmalloc_coverage() does not claim this here"};
    for (const Trial& trial : trials) {
        if ((flags & trial.flag) == 0) continue;
        if (const Failure failure = run(trial)) return failure;
    }
    return {};
}

}  // namespace pinmalloc::runtime
