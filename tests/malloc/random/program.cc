// program SEED MIB: a random program, whose live blocks take up to about so many MiB. It runs on
// any malloc, and fails if a block is refused or has the wrong contents. It prints what it does,
// and last the highest peak of its processes in KiB and their CPU seconds.
#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <array>
#include <thread>
#include <vector>

#include "pinmalloc/malloc_wrapper.h"
#include "tests/malloc/random/block.h"
#include "tests/support/choices.h"

using namespace test;

namespace {

using Blocks = std::vector<Block>;

rusage usage_of(int whom) {
    rusage usage{};
    getrusage(whom, &usage);
    return usage;
}

template <typename Body>
void in_processes(unsigned count, Body body) {
    for (unsigned number = 0; number < count; ++number) {
        const pid_t child = fork();
        require(child >= 0, "fork failed");
        if (child != 0) continue;
        alarm(120);
        body(number);
        _exit(0);
    }
    for (int status = 0; count != 0; --count)
        require(wait(&status) > 0 && status == 0, "a process failed");
}

// One thing that programs do, with at most `room` bytes.
class Phase {
  public:
    Phase(unsigned seed, Bytes room, Blocks& kept) : choices_(seed), room_(room), kept_(kept) {}

    void run() {
        struct Kind {
            const char* name;
            void (Phase::*round)();
            Bytes least;  // Of its blocks,
            Bytes parts;  // and how many of them must fit.
        };
        static constexpr std::array kinds{
            Kind{"temporary", &Phase::temporary, 256_KiB, 2},
            Kind{"batch", &Phase::batch, 64, 4},
            Kind{"allocate-then-fill", &Phase::allocate_then_fill, 16_KiB, 4},
            Kind{"churn", &Phase::churn, 64, 8},
            Kind{"survivors", &Phase::survivors, 64, 32},
            Kind{"hand-over", &Phase::hand_over, 64, 4},
            Kind{"doubling", &Phase::doubling, 1_MiB, 2},
            Kind{"appending", &Phase::appending, 256_KiB, 2},
            Kind{"cut-to-size", &Phase::cut_to_size, 256_KiB, 4},
            Kind{"long-lived", &Phase::long_lived, 256_KiB, 4},
            Kind{"own-mapping", &Phase::own_mapping, 4_MiB, 1}};
        static constexpr std::array sources{"malloc", "calloc", "aligned"};
        static constexpr std::array uses{"full", "zeros", "half", "head", "scattered", "untouched"};
        static constexpr std::array marks{"",        " huge",      " lazily-freed", " discarded",
                                          " random", " read-only", " locked"};
        const Kind& kind = kinds[choices_.below(kinds.size())];
        const Bytes most = std::max(room_ / kind.parts, kind.least);
        size_ = most >> choices_.below(std::bit_width(most / kind.least));
        if (choices_.one_in(2)) size_ = std::max(size_, most >> choices_.below(3));
        size_ -= choices_.below(size_ / 2);
        varies_ = choices_.one_in(2);
        const std::size_t source = choices_.below(sources.size());
        const std::size_t use = choices_.one_in(2) ? 0 : choices_.below(uses.size());
        const std::size_t mark =
            size_ >= 128_KiB && choices_.one_in(3) ? choices_.below(marks.size()) : 0;
        manner_ = {Source(source), Use(use), Mark(mark)};
        const std::size_t rounds = 1 + choices_.below(5);
        printf("%zu x %s of %s%zu bytes in %zu MiB: %s %s%s", rounds, kind.name,
               varies_ ? "up to " : "", size_, room_ / 1_MiB, sources[source], uses[use],
               marks[mark]);
        for (std::size_t round = 0; round < rounds; ++round) (this->*kind.round)();
        printf("; peak so far %ld MiB\n", usage_of(RUSAGE_SELF).ru_maxrss / 1024);
    }

  private:
    Block fresh() { return {varies_ ? size_ - choices_.below(size_ * 3 / 4) : size_, manner_}; }
    Block filled() {
        Block block = fresh();
        block.fill();
        return block;
    }
    template <typename Make>
    Blocks many(Make make) {
        Blocks blocks(std::min<std::size_t>(room_ / (size_ + sizeof(Block)), 100'000));
        for (Block& block : blocks) block = (this->*make)();
        return blocks;
    }

    void temporary() {
        const Block operand = filled();
        for (int step = 0; step < 3; ++step) filled();
    }
    void batch() { many(&Phase::filled); }
    void allocate_then_fill() {
        for (Block& block : many(&Phase::fresh)) block.fill();
    }
    void churn() {
        Blocks blocks = many(&Phase::filled);
        for (std::size_t step = 0; step < blocks.size(); ++step)
            blocks[choices_.below(blocks.size())] = filled();
    }
    void survivors() {
        for (Block& block : many(&Phase::filled)) {
            if (choices_.one_in(40)) kept_.push_back(std::move(block));
        }
    }
    void hand_over() {
        Blocks blocks;
        std::thread([&] { blocks = many(&Phase::filled); }).join();
    }
    // As a vector does.
    void doubling() {
        Block array;
        for (Bytes size = size_ >> 10; size <= size_; size *= 2) {
            Block longer(size, manner_);
            longer.fill();
            array = std::move(longer);
        }
    }
    void appending() {
        std::array<Block, 2> arrays{Block(100, manner_), Block(100, manner_)};
        const Bytes step = 1 + choices_.below(16);
        while (arrays[0].size() < size_) {
            for (Block& array : arrays) {
                array.resize(std::min(size_, array.size() + array.size() / step + 1));
                array.fill();
            }
        }
    }
    void cut_to_size() {
        Block block = filled();
        block.resize(1 + choices_.below(block.size() / 4));
        kept_.push_back(std::move(block));
    }
    // It may get the pages of a dense temporary.
    void long_lived() {
        Block(size_, {}).fill();
        kept_.push_back(filled());
    }
    // NOLINTNEXTLINE(readability-make-member-function-const): all kinds have one type.
    void own_mapping() {
        void* pages =
            mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(pages != MAP_FAILED, "the program's own mmap failed");
        munmap(pages, size_);
    }

    Choices choices_;
    Bytes room_;
    Blocks& kept_;
    Bytes size_ = 0;
    bool varies_ = false;
    Manner manner_;
};

void pause_with_small_calls(std::size_t milliseconds) {
    printf("pause of %zu ms\n", milliseconds);
    for (; milliseconds >= 10; milliseconds -= 10) {
        Block(100, {}).fill();
        usleep(10'000);
    }
}

void run_rank(unsigned seed, Bytes budget) {
    Choices choices(seed);
    Blocks kept;
    for (std::size_t phases = 3 + choices.below(5); phases != 0; --phases) {
        Bytes live = 0;
        for (const Block& block : kept) live += block.size();
        while (live > budget / 2) {
            live -= kept.back().size();
            kept.pop_back();
        }
        Phase phase(choices.below(UINT32_MAX), (budget - live) >> choices.below(2), kept);
        if (choices.one_in(10)) {
            printf("in a child: ");
            in_processes(1, [&](unsigned) {
                phase.run();
                kept.clear();
            });
        } else {
            phase.run();
        }
        // A long one outlasts a loan, but a test has no time for it.
        if (choices.one_in(12)) pause_with_small_calls(choices.below(budget / 1_MiB * 8));
    }
}

void register_handler() {
    puts("with a handler");
    if (auto* enrol = reinterpret_cast<decltype(&lam_register_free_handler)>(
            dlsym(RTLD_DEFAULT, "lam_register_free_handler"))) {
        require(enrol([](void*, size_t) {}) == 0, "the handler was refused");
    }
}

void limit(bool only_data, Bytes bytes) {
    printf("ulimit -%c %zu\n", only_data ? 'd' : 'v', bytes / 1_KiB);
    const rlimit both{bytes, bytes};
    require(setrlimit(only_data ? RLIMIT_DATA : RLIMIT_AS, &both) == 0, "setrlimit failed");
}

double seconds(timeval time) {
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
}

}  // namespace

int main(int argc, char** argv) {
    require(argc == 3 && atoi(argv[2]) >= 16, "usage: program SEED MIB, with MIB at least 16");
    setvbuf(stdout, nullptr, _IONBF, 0);
    Choices choices(atoi(argv[1]));
    const Bytes budget = atoi(argv[2]) * 1_MiB;
    if (choices.one_in(2)) register_handler();
    if (choices.one_in(4)) limit(choices.one_in(2), 2 * budget + 128_MiB);
    const unsigned ranks = choices.one_in(6) ? 2 : 1;
    if (ranks > 1) printf("%u ranks\n", ranks);
    const unsigned seed = choices.below(UINT32_MAX);
    in_processes(ranks, [&](unsigned rank) { run_rank(seed + rank, budget); });
    const rusage usage = usage_of(RUSAGE_CHILDREN);
    printf("%ld %f\n", usage.ru_maxrss, seconds(usage.ru_utime) + seconds(usage.ru_stime));
}
