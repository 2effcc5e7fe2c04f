// The whole heap on real threads. Each case ends by showing that no page is lost, and
// ThreadSanitizer watches the blocks as well as the heap's own records.
#include <barrier>
#include <optional>
#include <utility>
#include <vector>

#include "malloc/core/fast_paths.h"
#include "malloc/core/this_thread.h"
#include "malloc/small/slab_heap.h"
#include "malloc/small/threads.h"
#include "tests/hooks/fixtures.h"
#include "tests/malloc/customer.h"
#include "tests/support/blocks.h"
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

std::vector<void*> allocate_blocks(std::size_t count, Bytes size) {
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

// The owner stays on its fast paths, and a block that both sides took would be counted twice.
TEST_WITH(a_visitor_empties_the_bins_of_an_owner_at_work, 1, 120) {
    std::atomic<bool> done = false;
    on_threads(2, [&](unsigned number) {
        if (number == 1) {
            for (int visit = 0; visit < 3000; ++visit) {
                heap::trim(SIZE_MAX);
                std::vector<void*> taken = allocate_blocks(8, 256);
                for (void* block : taken) *static_cast<long*>(block) = -1;
                free_every(1, taken);
            }
            return done.store(true, std::memory_order_relaxed);
        }
        std::array<long*, 3> blocks{};
        for (long turn = 0; !done.load(std::memory_order_relaxed); ++turn) {
            for (long*& block : blocks)
                *(block = static_cast<long*>(heap::allocate_fast(256))) = turn;
            for (long* block : blocks) {
                REQUIRE(*block == turn);
                heap::deallocate_fast(block);
            }
        }
    });
    expect_empty_heap();
}

// The owner has popped a block, but its processor still holds back the store that lowers the top.
// No program can make a processor do that for long, so this one plays it: the store is made when a
// visitor asks the kernel for a barrier, and otherwise only after the visit.
TEST_WITH(a_visitor_leaves_a_block_whose_pop_it_cannot_see_yet, 2, 60) {
    static std::atomic<heap::ThreadCache*> with_held_store;
    static const heap::Bin bin = heap::class_for(256);
    static constexpr auto make_store = [](int) {
        if (heap::ThreadCache* cache = with_held_store.exchange(nullptr))
            cache->heads.count_pop(bin);
    };
    heap::ThreadCache* owner = nullptr;
    std::barrier together(2);
    on_threads(2, [&](unsigned number) {
        heap::deallocate_fast(heap::allocate_fast(256));
        if (number == 0) {
            with_held_store = owner = heap::current_cache();
            void* block = pointer_to(owner->slot(owner->heads.top(bin)));
            REQUIRE(block != nullptr);
            together.arrive_and_wait();
            together.arrive_and_wait();
            make_store(0);
            return heap::deallocate_fast(block);  // A double free, if the visitor took it too.
        }
        together.arrive_and_wait();
        signal(SIGSYS, make_store);
        forbid(SYS_membarrier, SECCOMP_RET_TRAP);
        wait_until([&] {
            round == 0 ? void(heap::trim(SIZE_MAX)) : heap::sweep_if_grown_enough();
            return owner->state() == heap::ThreadCache::State::idle;
        });
        together.arrive_and_wait();
    });
    expect_empty_heap();
}

// The owner frees into the very slabs that the others are freeing into.
TEST_WITH(several_threads_free_into_one_heap, 2, 120) {
    const Bytes size = round == 0 ? 48 : 3000;
    std::vector<void*> blocks;
    std::barrier together(3);
    on_threads(3, [&](unsigned number) {
        for (int turn = 0; turn < 6; ++turn) {
            if (number == 0) blocks = allocate_blocks(4_MiB / size, size);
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

static void check_and_thin_out(std::vector<void*>& blocks, Bytes size, char filling,
                               std::size_t phase) {
    for (std::size_t i = 0; i < blocks.size(); ++i) {
        if (blocks[i] == nullptr) continue;
        REQUIRE(heap::usable_size(blocks[i]) == size);
        REQUIRE(all_bytes_are(filling, blocks[i], size));
        if (i % 8 == phase) heap::deallocate_fast(std::exchange(blocks[i], nullptr));
    }
}

// One thread frees the survivors of each phase, and asks their sizes, while the other reformats
// their slabs for the next.
TEST_WITH(slabs_are_reformatted_while_their_blocks_are_freed, 2, 120) {
    const std::array<Bytes, 5> sizes{48, 320, 96, 1024, 16};
    std::array<std::vector<void*>, sizes.size() + 1> survivors;
    std::barrier together(2);
    std::atomic<std::size_t> mixed = 0;
    on_threads(2, [&](unsigned number) {
        for (std::size_t phase = 0; phase < sizes.size(); ++phase) {
            together.arrive_and_wait();
            if (number == 0) {
                std::vector<void*> blocks = allocate_blocks(4_MiB / sizes[phase], sizes[phase]);
                for (std::size_t i = 0; i < blocks.size(); ++i) {
                    mixed += (heap::page_map.tag(address_of(blocks[i])) & heap::mixed_flag) != 0;
                    memset(blocks[i], static_cast<int>(phase + 1), sizes[phase]);
                    if (i % (40 + round) == 0)
                        survivors[phase].push_back(std::exchange(blocks[i], nullptr));
                }
                free_every(1, blocks);
                continue;
            }
            for (std::size_t earlier = 0; earlier < phase; ++earlier)
                check_and_thin_out(survivors[earlier], sizes[earlier],
                                   static_cast<char>(earlier + 1), phase);
        }
    });
    REQUIRE(mixed > 10'000);
    for (std::vector<void*>& blocks : survivors) free_every(1, blocks);
    expect_empty_heap();
}

TEST(blocks_of_an_idle_owner_go_back_without_it) {
    std::vector<void*> blocks = allocate_blocks(4000, 4_KiB);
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
                left = allocate_blocks(2_MiB / size, size);
                free_every(3, left);
            });
        }
        together.arrive_and_wait();
        if (number == 0) return free_every(3, left, 1);
        std::vector<void*> own = allocate_blocks(left.size() / 8, size);
        if (number == 1) free_every(3, left, 2);
        free_every(1, own);
    });
    expect_empty_heap();
}

TEST(blocks_that_a_bin_sends_to_an_exited_thread_free_their_slabs) {
    std::vector<void*> spread;
    on_threads(1, [&](unsigned) {
        for (int turn = 0; turn < 12; ++turn) {  // Earns the bin its room.
            std::vector<void*> own = allocate_blocks(4U << std::min(turn, 8), 256);
            free_every(1, own);
        }
        const std::vector<void*> emptied_bin = allocate_blocks(1024, 256);
        on_another_thread([&] {
            std::vector<void*> blocks = allocate_blocks(32_MiB / 256, 256);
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

TEST(a_destructor_that_runs_after_the_heaps_own_has_bins) {
    heap::deallocate_fast(heap::allocate_fast(1));  // The heap's key comes first.
    static bool had_bins = false;
    pthread_key_t key{};
    REQUIRE(pthread_key_create(&key, [](void* block) {
                heap::deallocate_fast(block);
                had_bins = heap::allocate_from_bin(64) == block;
                heap::deallocate_fast(block);
            }) == 0);
    on_another_thread([key] { pthread_setspecific(key, heap::allocate_fast(64)); });
    REQUIRE(had_bins);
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

// Neighbouring spans belong to different page heaps, and any thread frees any span.
TEST(page_heaps_of_several_nodes_share_a_map_and_a_budget) {
    forbid_huge_pages();
    static thread_local heap::Place here;
    static constinit heap::PageMap map;
    static constinit heap::Heap nodes{map, {.place = [] { return here; }}};
    static std::array<std::atomic<Address>, 64> slots{};
    const auto free = [](Address block) {
        if (block == 0) return;
        heap::Span* span = map.span(block);
        REQUIRE(*pointer_to<Address>(block) == block &&
                span->state.exchange(heap::Span::State::cached) == heap::Span::State::large);
        nodes.free(span);
    };
    on_threads(6, [&](unsigned number) {
        Choices choices(number);
        for (int step = 0; step < 4000; ++step) {
            if (step % 500 == 0) here = {static_cast<unsigned>(choices.below(8)), number % 3};
            const heap::Pages pages =
                heap::Pages::to_hold(choices.magnitude(9) * heap::Pages::size);
            const heap::Span* span = nodes.allocate({pages}).span;
            REQUIRE(span->node == here.node);
            *pointer_to<Address>(span->begin) = span->begin;
            free(slots[choices.below(slots.size())].exchange(span->begin));
            choices.one_in(100) ? void(nodes.release_all_but({})) : nodes.settle();
        }
    });
    for (const Address block : slots) free(block);
    nodes.release_everything();
    REQUIRE(nodes.usage().mapped == 0);
}
