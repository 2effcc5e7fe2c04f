// Freed small blocks come back into use, whoever freed them and whatever their owner does.
#include <sys/syscall.h>

#include <barrier>
#include <functional>
#include <random>
#include <semaphore>
#include <set>
#include <utility>

#include "tests/hooks/fixtures.h"
#include "tests/support/blocks.h"
#include "tests/support/concurrency.h"
#include "tests/support/process.h"

using namespace pinmalloc;
using namespace test;

namespace {

long mib_since(Bytes start) { return static_cast<long>(resident_bytes() - start) / long{1_MiB}; }

// Threads that each do one job, in turn, and then sleep for as long as this lives.
class Sleepers {
  public:
    ~Sleepers() { may_exit_.release(static_cast<std::ptrdiff_t>(threads_.size())); }

    void add(const std::function<void()>& job) {
        threads_.emplace_back([this, &job] {
            job();
            done_.release();
            may_exit_.acquire();
        });
        done_.acquire();
    }

  private:
    std::counting_semaphore<> done_{0};
    std::counting_semaphore<> may_exit_{0};
    std::vector<std::jthread> threads_;
};

std::vector<char*> allocate_mixed(Bytes total, Bytes largest, std::mt19937& random) {
    std::vector<char*> blocks;
    for (Bytes sum = 0; sum < total;) {
        const Bytes size = 1 + random() % largest;
        blocks.push_back(allocate_filled(size));
        sum += size;
    }
    return blocks;
}

void forbid_membarrier_if(bool wanted) {
    if (wanted) forbid(SYS_membarrier, SECCOMP_RET_ERRNO | EPERM);
}

// Leaves the calling thread with about 2 MiB in its bins.
void fill_bins() {
    for (Bytes size = 4_KiB; size < 48_KiB; size += size / 4) {
        for (int turn = 0; turn < 10; ++turn) {
            std::vector<char*> blocks = allocate_many(192_KiB, size);
            free_all(blocks);
        }
    }
}

}  // namespace

TEST_WITH(what_sleeping_workers_made_is_reused_once_it_is_freed, 2, 60) {
    forbid_membarrier_if(round == 1);
    const Bytes start = resident_bytes();
    std::mt19937 random(1);
    Sleepers workers;
    for (int worker = 0; worker < 150; ++worker) {
        std::vector<char*> reply;
        workers.add([&] { reply = allocate_mixed(3_MiB, 3000, random); });
        free_all(reply);
    }
    ck_assert_int_lt(mib_since(start), 80);
}

TEST(the_room_between_a_sleeping_workers_survivors_serves_the_next) {
    const Bytes start = resident_bytes();
    std::mt19937 random(2);
    Sleepers workers;
    for (int worker = 0; worker < 8; ++worker) {
        workers.add([&] {
            for (char* block : allocate_mixed(16_MiB, 600, random)) {
                if (random() % 64 != 0) free(block);
            }
        });
    }
    ck_assert_int_lt(mib_since(start), 64);
}

TEST_WITH(a_trim_empties_the_bins_of_threads_that_sleep, 2, 60) {
    forbid_membarrier_if(round == 1);
    forbid_huge_pages();
    const Bytes start = resident_bytes();
    std::barrier together(6);
    on_threads(6, [&](unsigned number) {
        fill_bins();
        together.arrive_and_wait();
        fill_bins();  // With no growth, so that no sweep gets there first.
        together.arrive_and_wait();
        if (number == 0) {
            malloc_trim(0);
            ck_assert_int_lt(mib_since(start), 3);
        }
        together.arrive_and_wait();
        use_the_heap();
    });
}

TEST(the_bins_of_a_thread_that_sleeps_are_emptied_in_time) {
    Sleepers sleeper;
    free(allocate(1));
    sleeper.add(fill_bins);
    const Bytes cached = mallinfo2().fsmblks;
    ck_assert_uint_gt(cached, 1_MiB);
    wait_until([&] {
        for (int call = 0; call < 10'000; ++call) free(allocate(16));
        return mallinfo2().fsmblks < cached / 4;
    });
}

TEST(thousands_of_exited_threads_leave_little) {
    constexpr unsigned threads = 2000;
    const Bytes start = resident_bytes();
    std::barrier together(threads);
    on_threads(threads, [&](unsigned) {
        for (Bytes size = 16; size <= 256; size += 16) free(allocate_filled(size));
        together.arrive_and_wait();
    });
    malloc_trim(0);
    ck_assert_int_lt(mib_since(start), 8);
}

TEST_WITH(the_room_between_survivors_serves_other_sizes, 2, 60) {
    std::vector<Bytes> sizes{48, 80, 112, 160, 224, 320, 448, 640, 896, 1280};
    if (round == 1) std::ranges::reverse(sizes);
    const Bytes start = resident_bytes();
    std::vector<std::pair<char*, Bytes>> survivors;
    for (const Bytes size : sizes) {
        std::vector<char*> blocks = allocate_many(16_MiB, size);
        for (std::size_t i = 0; i < blocks.size(); i += 61) {
            survivors.emplace_back(std::exchange(blocks[i], nullptr), size);
            memset(survivors.back().first, static_cast<char>(size / 16), size);
        }
        free_all(blocks);
    }
    ck_assert_int_lt(mib_since(start), 64);
    for (const auto& [block, size] : survivors) {
        REQUIRE(malloc_usable_size(block) == size &&
                all_bytes_are(static_cast<char>(size / 16), block, size));
        char* longer = static_cast<char*>(realloc(block, 2 * size));
        REQUIRE(all_bytes_are(static_cast<char>(size / 16), longer, size));
        free(longer);
    }
    malloc_trim(0);
    ck_assert_int_lt(mib_since(start), 12);
}

TEST(a_teardown_in_random_order_leaves_few_slabs_behind) {
    const Bytes start = resident_bytes();
    std::mt19937 random(3);
    std::vector<char*> blocks = allocate_mixed(128_MiB, 512, random);
    std::ranges::shuffle(blocks, random);
    free_all(blocks);
    ck_assert_uint_lt(mallinfo2().fsmblks, 32_MiB);
    malloc_trim(0);
    ck_assert_int_lt(mib_since(start), 8);
}

TEST(equal_buffers_begin_at_many_places_in_a_page) {
    for (Bytes size = 2_KiB; size <= 64_KiB; size *= 2) {
        std::set<Address> places;
        for (int i = 0; i < 64; ++i) places.insert(address_of(allocate(size)) % 4_KiB);
        ck_assert_uint_ge(places.size(), 24);
    }
}
