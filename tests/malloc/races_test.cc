// The whole heap on real threads. Each case ends by showing that no page is lost, and
// ThreadSanitizer watches the blocks as well as the heap's own records.
#include <barrier>
#include <optional>
#include <utility>
#include <vector>

#include "malloc/core/fast_paths.h"
#include "malloc/small/thread_heap.h"
#include "tests/malloc/customer.h"
#include "tests/support/concurrency.h"
#include "tests/support/process.h"

using namespace pinmalloc;
using namespace test;

namespace {

Shelf shared_shelf;

void clear_up(Shelf& shelf) {
    Choices none(0);
    Customer(shelf, none).free_everything();
}

std::vector<void*> allocate_many(std::size_t count, Bytes size) {
    std::vector<void*> blocks(count);
    for (void*& block : blocks) *static_cast<char*>(block = heap::allocate_fast(size)) = 1;
    return blocks;
}

void free_every(std::size_t step, std::vector<void*>& blocks, std::size_t first = 0) {
    for (std::size_t i = first; i < blocks.size(); i += step) {
        heap::deallocate_fast(std::exchange(blocks[i], nullptr));
    }
}

Bytes used() { return heap::process_heap.usage().used; }

void skip_without_fences() {
    heap::os::prepare_fences();
    if (!heap::os::fence_all_threads()) skip("membarrier is not allowed here");
}

}  // namespace

TEST_WITH(one_thread_makes_any_calls, 3, 60) {
    forbid_huge_pages();
    Choices choices(round);
    {
        const BusyHandler handler;
        Customer(shared_shelf, choices).act(5000);
        REQUIRE(handler.reports > 0);
    }
    clear_up(shared_shelf);
    expect_empty_heap();
}

TEST_WITH(threads_come_go_and_pass_blocks_while_handlers_do_too, 3, 120) {
    forbid_huge_pages();
    on_threads(4, [round](unsigned number) {
        Choices choices(4 * round + number);
        Shelf own_shelf{};
        for (int generation = 0; generation < 12; ++generation) {
            std::optional<BusyHandler> handler;
            if (choices.one_in(2)) handler.emplace();
            const auto work = [&] {
                Customer(shared_shelf, choices).act(150);
                Customer(own_shelf, choices).act(150);
            };
            choices.one_in(3) ? work() : on_another_thread(work);
        }
        clear_up(own_shelf);
    });
    clear_up(shared_shelf);
    expect_empty_heap();
}

TEST(a_biased_lock_lets_in_its_owner_or_one_visitor) {
    skip_without_fences();
    heap::BiasedLock lock;
    lock.set_owned(true);
    volatile long entries = 0;
    std::atomic<long> visits = 0;
    std::atomic<int> visitors = 2;
    long stays = 0;
    on_threads(3, [&](unsigned number) {
        for (; number == 0 && visitors.load(std::memory_order_relaxed) > 0; ++stays) {
            const std::lock_guard locked(lock);
            entries = entries + 1;
        }
        if (number == 0) return;
        while (visits.load(std::memory_order_relaxed) < 20'000) {
            if (!lock.try_visit()) continue;
            entries = entries + 1;
            lock.end_visit();
            visits.fetch_add(1, std::memory_order_relaxed);
        }
        --visitors;
    });
    REQUIRE(entries == stays + visits);
}

// The owner frees into the very slabs whose remote frees the visitors are collecting.
TEST_WITH(visitors_collect_the_remote_frees_of_an_owner_at_work, 2, 120) {
    const Bytes size = round == 0 ? 64 : 3000;
    std::vector<void*> blocks;
    std::barrier together(3);
    on_threads(3, [&](unsigned number) {
        for (int turn = 0; turn < 6; ++turn) {
            if (number == 0) blocks = allocate_many(4_MiB / size, size);
            together.arrive_and_wait();
            for (std::size_t i = number; i < blocks.size(); i += 3) {
                heap::deallocate_fast(blocks[i]);
                if (i % 300 == 0) heap::deallocate_fast(heap::allocate_fast(size));
                if (i % 300 == 1) heap::trim(SIZE_MAX);
            }
            together.arrive_and_wait();
        }
    });
    expect_empty_heap();
}

TEST(blocks_of_an_idle_owner_go_back_without_it) {
    skip_without_fences();
    std::vector<void*> blocks = allocate_many(4000, 4_KiB);
    on_another_thread([&] { free_every(1, blocks); });
    REQUIRE(used() < 2_MiB);
    expect_empty_heap();
}

// Blocks are on their way to a heap while its slabs pass to other heaps.
TEST_WITH(slabs_are_inherited_while_their_blocks_are_freed, 4, 120) {
    const Bytes size = round % 2 == 0 ? 64 : 1000;
    std::vector<void*> left;
    std::barrier together(3);
    on_threads(3, [&](unsigned number) {
        heap::deallocate_fast(heap::allocate_fast(1));  // Or it would take over the whole heap.
        together.arrive_and_wait();
        if (number == 0) {
            on_another_thread([&] {
                left = allocate_many(2_MiB / size, size);
                free_every(3, left);
            });
        }
        together.arrive_and_wait();
        if (number == 0) return free_every(3, left, 1);
        std::vector<void*> own = allocate_many(left.size() / 8, size);
        if (number == 1) free_every(3, left, 2);
        free_every(1, own);
    });
    expect_empty_heap();
}

// Another thread's block may wait in a bin, and leaves it by another road than the buffer.
TEST(blocks_that_a_bin_sends_to_an_exited_thread_free_their_slabs) {
    std::vector<void*> spread;
    on_threads(1, [&](unsigned) {
        for (int turn = 0; turn < 12; ++turn) {  // Earns the bin its room.
            std::vector<void*> own = allocate_many(4U << std::min(turn, 8), 256);
            free_every(1, own);
        }
        const std::vector<void*> emptied_bin = allocate_many(1024, 256);
        on_another_thread([&] {
            std::vector<void*> blocks = allocate_many(32_MiB / 256, 256);
            for (std::size_t i = 0; i < blocks.size(); i += 512) {
                spread.push_back(std::exchange(blocks[i], nullptr));
            }
            free_every(1, blocks);
        });
        free_every(1, spread);
        for (void* block : emptied_bin) heap::deallocate_fast(block);
    });
    REQUIRE(used() < 1_MiB);
}

TEST(one_trim_finds_blocks_that_were_sent_to_the_former_owner_of_their_slab) {
    std::vector<void*> left;
    heap::deallocate_fast(heap::allocate_fast(1));
    on_another_thread([&] { left = allocate_many(2, 64); });
    heap::ThreadHeap& former = *heap::page_map.slab(address_of(left[0]))->owner;
    heap::deallocate_fast(left[0]);
    heap::deallocate_fast(heap::allocate_fast(64));  // Inherits the slab.
    auto* late = static_cast<heap::FreeBlock*>(left[1]);
    REQUIRE(heap::page_map.slab(address_of(late))->owner != &former);
    former.remote.post(heap::class_for(64), {late, 1}, late);
    expect_empty_heap();
}

TEST(marks_are_noted_while_the_heap_grows_into_new_addresses) {
    std::atomic<bool> done = false;
    on_threads(2, [&](unsigned number) {
        if (number == 0) {
            heap::deallocate_fast(heap::allocate({1_MiB}, {}));
            return done.store(true, std::memory_order_relaxed);
        }
        do {
            heap::process_heap.marks().note({0, UINTPTR_MAX}, Mark::advice);
        } while (!done.load(std::memory_order_relaxed));
    });
    expect_empty_heap();
}
