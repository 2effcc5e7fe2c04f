#include "bench/heap/sharing/tracer.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <cstdio>
#include <ctime>

#include "bench/heap/workloads/workload.h"

namespace bench {
namespace {

constexpr uintptr_t page = 4 * KiB;
constexpr uintptr_t line = 64;
constexpr int read_write = PROT_READ | PROT_WRITE;
// The low bits of a key.
enum Kind : uint8_t { is_line = 1, is_page, is_mutex };

Tracer* tracer = nullptr;

// Past the allocator's own hooks, which would write to its memory.
void protect([[maybe_unused]] uintptr_t begin, [[maybe_unused]] size_t size,
             [[maybe_unused]] int protection) {
#ifdef __x86_64__
    long result = SYS_mprotect;
    asm volatile("syscall"
                 : "+a"(result)
                 : "D"(begin), "S"(size), "d"(protection)
                 : "rcx", "r11", "memory");
#endif
}

void single_step([[maybe_unused]] void* context, [[maybe_unused]] bool wanted) {
#ifdef __x86_64__
    constexpr greg_t trap_flag = 0x100;
    greg_t& flags = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_EFL];
    flags = wanted ? flags | trap_flag : flags & ~trap_flag;
#endif
}

timespec stopped_time;

int stopped_clock(clockid_t /*clock*/, timespec* time) {
    *time = stopped_time;
    return 0;
}

// Tracing stretches time a thousandfold, so what an allocator does a few times a second would swamp
// the counts. libc's code is patched, since an allocator may bind past any wrapper.
void stop_clocks() {
    clock_gettime(CLOCK_MONOTONIC, &stopped_time);
    void* code = dlsym(RTLD_DEFAULT, "clock_gettime");
    const auto entry = reinterpret_cast<uintptr_t>(code);
    auto* const target = &stopped_clock;
    std::array<uint8_t, 14> jump{0xff, 0x25};  // jmp *0(%rip), and then the address.
    memcpy(&jump[6], static_cast<const void*>(&target), sizeof target);
    protect(entry / page * page, 2 * page, read_write | PROT_EXEC);
    memcpy(code, jump.data(), jump.size());
    protect(entry / page * page, 2 * page, PROT_READ | PROT_EXEC);
}

}  // namespace

void Tracer::start(size_t threads, const void* untraced, size_t size) {
#ifndef __x86_64__
    fail("only x86-64 lets a program single-step itself");
#endif
    stop_clocks();
    tracer = this;
    threads_ = static_cast<uint32_t>(threads);
    for (const auto& [signal, handler] : {std::pair{SIGSEGV, &on_fault}, {SIGTRAP, &on_step}}) {
        struct sigaction action {};
        action.sa_sigaction = handler;
        action.sa_flags = SA_SIGINFO;
        sigaction(signal, &action, nullptr);
    }
    FILE* maps = fopen("/proc/self/maps", "r");
    require(maps != nullptr, "cannot read /proc/self/maps");
    const auto own = reinterpret_cast<uintptr_t>(untraced);
    for (std::array<char, 8 * KiB> text{}; fgets(text.data(), text.size(), maps) != nullptr;) {
        char* rest = nullptr;
        const uintptr_t begin = strtoul(text.data(), &rest, 16);
        const uintptr_t end = strtoul(rest + 1, &rest, 16);
        if (strncmp(rest, " rw-", 4) == 0 && strstr(rest, "[stack]") == nullptr)
            add_mapping({begin, end}, {own, own + size});
    }
    fclose(maps);
    protect_all(PROT_READ);
    tracing_ = true;
}

void Tracer::stop() {
    tracing_ = false;
    protect_all(read_write);
}

void Tracer::add_mapping(Mapping mapping, Mapping untraced) {
    // The kernel writes to this thread's descriptor, and would kill for a read-only one.
    const Mapping descriptor{pthread_self() / page * page, pthread_self() / page * page + 2 * page};
    const auto outside = [](Mapping whole, Mapping hole) {
        return std::array{Mapping{whole.begin, std::min(whole.end, hole.begin)},
                          Mapping{std::max(whole.begin, hole.end), whole.end}};
    };
    for (const Mapping side : outside(mapping, untraced)) {
        for (const Mapping part : outside(side, descriptor)) {
            if (part.begin < part.end) mappings_.at(mapping_count_++) = part;
        }
    }
}

void Tracer::protect_all(int protection) {
    for (size_t index = 0; index < mapping_count_; ++index)
        protect(mappings_[index].begin, mappings_[index].end - mappings_[index].begin, protection);
}

void Tracer::begin_turn() {
    ++turn_;
    in_turn_ = tracing_;
}

void Tracer::end_turn() {
    in_turn_ = false;
    while (open_count_ > 0) protect(open_pages_[--open_count_], page, PROT_READ);
}

void Tracer::note_lock(const void* mutex) {
    if (in_turn_ && is_shared(use(reinterpret_cast<uintptr_t>(mutex) | is_mutex)) && counting)
        ++counts.locks;
}

void Tracer::on_fault(int /*signal*/, siginfo_t* info, void* context) {
    if (info->si_code != SEGV_ACCERR) abort();
    tracer->note_write(reinterpret_cast<uintptr_t>(info->si_addr), context);
}

void Tracer::note_write(uintptr_t address, void* context) {
    const uintptr_t its_page = address / page * page;
    protect(its_page, page, read_write);
    if (!in_turn_) return;
    Use& its_line = use(address / line * line | is_line);
    if (counting && is_shared(its_line)) {
        ++counts.writes;
        counts.busiest = std::max(counts.busiest, ++its_line.shared_writes);
    }
    if (use(its_page | is_page).other_turn == 0) {
        open_pages_.at(open_count_++) = its_page;
    } else {
        stepping_pages_.at(stepping_count_++) = its_page;
        single_step(context, true);
    }
}

void Tracer::on_step(int /*signal*/, siginfo_t* /*info*/, void* context) {
    while (tracer->stepping_count_ > 0)
        protect(tracer->stepping_pages_[--tracer->stepping_count_], page, PROT_READ);
    single_step(context, false);
}

// Finds the record in a hash table, and notes this turn in it.
Tracer::Use& Tracer::use(uintptr_t key) {
    size_t index = key * 0x9e3779b97f4a7c15 >> (64 - std::countr_zero(uses_.size()));
    while (uses_[index].key != key && uses_[index].key != 0) index = (index + 1) % uses_.size();
    Use& found = uses_[index];
    if (found.key == 0) {
        require(++use_count_ < uses_.size(), "too many lines are written");
        found.key = key;
    } else if ((turn_ - found.turn) % threads_ != 0) {
        found.other_turn = found.turn;
    }
    found.turn = turn_;
    return found;
}

bool Tracer::is_shared(const Use& use) const {
    return use.other_turn != 0 && turn_ - use.other_turn < threads_;
}

}  // namespace bench
