#pragma once

#include <array>
#include <csignal>
#include <cstddef>
#include <cstdint>

namespace bench {

// Sees which thread writes to which cache line, in any allocator, while threads take turns.
//
// All writable memory is made read-only. A page that one thread has to itself is opened by its
// first fault for the rest of the turn. On any other page each write faults, and is single-stepped.
// A write or a lock is shared if another thread has had that line or mutex within the last round.
//
// It must lie in zeroed memory that is not traced.
class Tracer {
  public:
    struct Counts {
        size_t locks;
        size_t writes;
        size_t busiest;  // The writes to one line.
    };

    void start(size_t threads, const void* untraced, size_t size);
    void stop();

    void begin_turn();
    void end_turn();
    void note_lock(const void* mutex);

    bool counting;
    Counts counts;

  private:
    struct Use {
        uintptr_t key;
        uint32_t turn;        // The last in which it was used.
        uint32_t other_turn;  // The last in which another thread than that one used it.
        size_t shared_writes;
    };
    struct Mapping {
        uintptr_t begin;
        uintptr_t end;
    };

    static void on_fault(int signal, siginfo_t* info, void* context);
    static void on_step(int signal, siginfo_t* info, void* context);

    void note_write(uintptr_t address, void* context);
    Use& use(uintptr_t key);
    bool is_shared(const Use& use) const;
    void add_mapping(Mapping mapping, Mapping untraced);
    void protect_all(int protection);

    bool tracing_;
    bool in_turn_;
    uint32_t threads_;
    uint32_t turn_;
    size_t mapping_count_;
    size_t open_count_;
    size_t stepping_count_;
    size_t use_count_;
    std::array<Mapping, 16384> mappings_;
    std::array<uintptr_t, 65536> open_pages_;
    std::array<uintptr_t, 64> stepping_pages_;
    std::array<Use, size_t{1} << 20> uses_;
};

}  // namespace bench
