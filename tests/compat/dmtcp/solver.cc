// Knows nothing of pinmalloc. Threads come and go, build up data, pass it to each other and check
// every byte.
#include <malloc.h>

#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "tests/compat/dmtcp/rounds.h"

namespace {

using Block = std::vector<unsigned char>;

std::mutex mutex;
std::vector<Block> shared(200);

unsigned char filling(std::size_t size) { return size % 251; }

void work(unsigned seed) {
    std::minstd_rand random(seed);
    for (int step = 0; step < 2000; ++step) {
        const std::size_t size = random() % (std::size_t{16} << random() % 16);
        Block block(size, filling(size));
        {
            const std::lock_guard lock(mutex);
            block.swap(shared[random() % shared.size()]);
        }
        if (!test::holds_only(block.data(), block.size(), filling(block.size())))
            test::give_up("a block has changed");
    }
}

}  // namespace

int main() {
    // More than can have started by the time that the last is made.
    std::vector<std::jthread> crowd(100);
    for (std::jthread& each : crowd) each = std::jthread([] {});
    crowd.clear();

    unsigned seed = 1;
    test::run_rounds([&] {
        std::jthread one(work, ++seed);
        std::jthread other(work, ++seed);
        work(++seed);
        malloc_trim(0);
    });
    test::finish();
}
