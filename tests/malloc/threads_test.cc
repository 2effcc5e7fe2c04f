// Threads that share blocks, exit, and fork.
#include <pthread.h>

#include <climits>
#include <random>

#include "tests/support/blocks.h"
#include "tests/support/concurrency.h"
#include "tests/support/process.h"
#include "tests/support/recorder.h"

using namespace pinmalloc;
using namespace test;

namespace {

// Threads swap blocks through this table, so that most are freed by a thread that did not make
// them.
class Exchange {
  public:
    void swap_one(std::mt19937& random) {
        const Bytes size = sizeof(Bytes) + random() % (Bytes{16} << random() % 15);
        char* block = allocate_filled(size, static_cast<char>(size));
        memcpy(block, &size, sizeof size);
        check_and_free(slots_[random() % slots_.size()].exchange(block));
    }

    void empty() {
        for (std::atomic<char*>& slot : slots_) check_and_free(slot.exchange(nullptr));
    }

  private:
    static void check_and_free(char* block) {
        if (block == nullptr) return;
        Bytes size = 0;
        memcpy(&size, block, sizeof size);
        REQUIRE(size <= malloc_usable_size(block));
        REQUIRE(all_bytes_are(static_cast<char>(size), block + sizeof size, size - sizeof size));
        free(block);
    }

    std::array<std::atomic<char*>, 512> slots_{};
};

// Threads that come and go, swap blocks and trim, for as long as this lives.
class Crowd {
  public:
    explicit Crowd(Exchange& exchange) {
        for (unsigned seed = 0; seed < 3; ++seed) {
            threads_.emplace_back([&exchange, seed](const std::stop_token& stop) {
                std::mt19937 random(seed);
                while (!stop.stop_requested()) {
                    on_another_thread([&] {
                        for (int i = 0; i < 300; ++i) exchange.swap_one(random);
                    });
                    if (random() % 8 == 0) malloc_trim(0);
                }
            });
        }
    }

  private:
    std::vector<std::jthread> threads_;
};

void use_all_of_the_heap() {
    use_the_heap();
    on_another_thread(use_the_heap);
    force_a_release();
}

pthread_key_t key;
std::atomic<int> destructor_calls;

// Arms itself again, so it also runs after the heap's own destructor, in every round that there is.
void destroy_and_rearm(void* block) {
    free(block);
    use_the_heap();
    if (++destructor_calls % PTHREAD_DESTRUCTOR_ITERATIONS != 0) {
        pthread_setspecific(key, allocate_filled(5000));
    }
}

}  // namespace

TEST(blocks_stay_intact_as_they_pass_between_threads) {
    Exchange exchange;
    {
        const Crowd crowd(exchange);
        std::mt19937 random(99);
        for (int i = 0; i < 30'000; ++i) exchange.swap_one(random);
    }
    exchange.empty();
}

TEST(thread_destructors_may_allocate_in_every_round_and_leak_nothing) {
    struct UsesHeapAtExit {
        ~UsesHeapAtExit() { use_the_heap(); }
    };
    REQUIRE(pthread_key_create(&key, destroy_and_rearm) == 0);
    const Bytes before = resident_bytes();
    const int threads = 1000;
    for (int i = 0; i < threads; ++i) {
        on_another_thread([] {
            thread_local UsesHeapAtExit object;
            pthread_setspecific(key, allocate(100));
        });
    }
    ck_assert_int_eq(destructor_calls, threads * PTHREAD_DESTRUCTOR_ITERATIONS);
    malloc_trim(0);
    ck_assert_uint_lt(resident_bytes(), before + 8_MiB);
}

TEST(a_thread_whose_first_allocation_is_in_its_last_destructor_leaks_nothing) {
    REQUIRE(pthread_key_create(&key, [](void* rounds_left) {
                if (address_of(rounds_left) == 1) return free(allocate_filled(16_KiB));
                pthread_setspecific(key, pointer_to(address_of(rounds_left) - 1));
            }) == 0);
    const auto arm = [](void* rounds) -> void* {
        pthread_setspecific(key, rounds);
        return nullptr;
    };
    const Bytes before = resident_bytes();
    for (int i = 0; i < 2000; ++i) {
        pthread_t thread;
        REQUIRE(pthread_create(&thread, nullptr, arm, pointer_to(PTHREAD_DESTRUCTOR_ITERATIONS)) ==
                0);
        pthread_join(thread, nullptr);
    }
    malloc_trim(0);
    ck_assert_uint_lt(resident_bytes(), before + 8_MiB);
}

TEST(a_child_forked_while_threads_allocate_has_a_working_heap) {
    const OnReport handler([](Range) { use_the_heap(); });
    Exchange exchange;
    const Crowd crowd(exchange);
    for (int i = 0; i < 40; ++i) {
        const int status = status_of_child([&] {
            exchange.empty();
            use_all_of_the_heap();
        });
        ck_assert_int_eq(status, 0);
    }
}

TEST(a_child_forked_while_a_thread_sits_in_a_handler_can_release_and_unsubscribe) {
    std::atomic<int> calls = 0;
    std::atomic<bool> may_leave = false;
    OnReport handler([&](Range) {
        if (calls++ == 0) wait_for(may_leave);
    });
    const std::jthread sitter(force_a_release);
    wait_until([&] { return calls > 0; });
    const int status = status_of_child([&] {
        use_all_of_the_heap();
        REQUIRE(calls > 1 && handler.unsubscribe() == 0);
    });
    may_leave = true;
    ck_assert_int_eq(status, 0);
}

TEST(a_handler_may_fork) {
    std::atomic<pid_t> child = -1;
    const OnReport handler([&](Range) {
        if (child == -1) child = fork();
    });
    force_a_release();
    use_all_of_the_heap();
    if (child == 0) _exit(0);
    int status = -1;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

TEST(fork_handlers_may_allocate) {
    REQUIRE(pthread_atfork(use_the_heap, use_the_heap, use_the_heap) == 0);
    ck_assert_int_eq(status_of_child(use_all_of_the_heap), 0);
}

TEST(a_few_tiny_blocks_go_back_to_their_thread_and_a_stream_is_reused) {
    std::vector<char*> blocks = allocate_many(4000 * 32, 32);
    on_another_thread([&] {
        free(hidden(malloc(32)));
        const auto is_reused = [](char* block) {
            const Address address = address_of(block);
            free(block);
            return address_of(hidden(malloc(32))) == address;
        };
        REQUIRE(std::none_of(blocks.begin(), blocks.begin() + 10, is_reused));
        REQUIRE(std::count_if(blocks.begin() + 10, blocks.end(), is_reused) > 2000);
    });
}
