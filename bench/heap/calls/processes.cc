// The rows that take a second thread or process. A figure is the CPU time of all of them.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <semaphore>

#include "bench/heap/calls/row.h"

namespace bench {
namespace {

// A thread that allocates a block for each place when asked to, and sleeps otherwise.
class Maker {
  public:
    Maker(std::vector<void*>& places, size_t size)
        : thread_([this, &places, size] {
              while (asked_.acquire(), !ending_) {
                  for (void*& place : places) place = used(malloc(size));
                  done_.release();
              }
          }) {}
    Maker(const Maker&) = delete;
    Maker& operator=(const Maker&) = delete;
    ~Maker() {
        ending_ = true;
        asked_.release();
        thread_.join();
    }

    void make() {
        asked_.release();
        done_.acquire();
    }

  private:
    std::binary_semaphore asked_{0};
    std::binary_semaphore done_{0};
    bool ending_ = false;
    std::thread thread_;
};

// For a free and an allocation, among blocks that another thread made at first.
double inherited(size_t size) {
    std::vector<void*> blocks(1000);
    Maker maker(blocks, size);
    maker.make();
    const auto replace_all = [&] {
        for (void*& block : blocks) {
            free(block);
            block = used(malloc(size));
        }
    };
    return nanoseconds_each(replace_all, blocks.size());
}

// For a block that one thread allocates and another frees.
double handoff(size_t size) {
    std::vector<void*> blocks(std::min<size_t>(50'000, 64 * MiB / size));
    Maker maker(blocks, size);
    const auto hand_over = [&] {
        maker.make();
        for (void* block : blocks) free(block);
    };
    return nanoseconds_each(hand_over, blocks.size());
}

// For the life of a thread that allocates once.
double short_thread(size_t size) {
    return nanoseconds_each([=] { std::thread([=] { free(used(malloc(size))); }).join(); });
}

void wait_for(pid_t child) {
    int status = 0;
    require(child > 0 && waitpid(child, &status, 0) == child && status == 0, "a child failed");
}

// For a fork and the child's exit, after 128 MiB in blocks of `size` were filled and freed.
double fork_after_frees(size_t size) {
    std::vector<void*> blocks(size != 0 ? 128 * MiB / size : 0);
    for (void*& block : blocks) block = filled(malloc(size), size);
    for (void* block : blocks) free(block);
    return nanoseconds_each([] {
        const pid_t child = fork();
        if (child == 0) _exit(0);
        wait_for(child);
    });
}

// For each of the `processes` that a command runs.
double time_command(std::array<const char*, 4> words, size_t processes) {
    // The runner's witness, which comes first, is no part of an allocator's start.
    if (const char* preload = getenv("LD_PRELOAD"); getenv("BENCH_WITNESS") != nullptr) {
        const char* rest = preload != nullptr ? strchr(preload, ':') : nullptr;
        setenv("LD_PRELOAD", rest != nullptr ? rest + 1 : "", 1);
    }
    const auto run = [&] {
        pid_t child = 0;
        posix_spawn(&child, words[0], nullptr, nullptr, const_cast<char**>(words.data()), environ);
        wait_for(child);
    };
    return nanoseconds_each(run, processes);
}

double start(size_t /*size*/) { return time_command({"/bin/true"}, 1); }

double shell_loop(size_t /*size*/) {
    return time_command(
        {"/bin/sh", "-c", "for n in 1 2 3 4 5 6 7 8; do /bin/ls -d /; done >/dev/null"}, 8);
}

}  // namespace

void add_process_rows(Rows& rows) {
    add(rows, "inherited", inherited, {32, 2 * KiB});
    add(rows, "handoff", handoff, {32, 2 * KiB, 200 * KiB});
    add(rows, "thread", short_thread, {100});
    add(rows, "fork", fork_after_frees, {0, 1 * KiB, 16 * MiB});
    add(rows, "start", start, {0});
    add(rows, "shell-loop", shell_loop, {0});
}

}  // namespace bench
