// The pools' interface, in the forms that tests repeat.
#pragma once

#include <pinmalloc/pool.h>
#include <sys/mman.h>

#include <string>

#include "base/guards.h"
#include "tests/cache/holds.h"
#include "tests/support/concurrency.h"

namespace test {

class TestPool : pinmalloc::Immovable {
  public:
    explicit TestPool(pinmalloc_cache* cache, unsigned access = local_write, size_t max_bytes = 0)
        : TestPool(pinmalloc_pool_create(cache, access, max_bytes)) {}
    TestPool(pinmalloc_cache* cache, unsigned access, pinmalloc::Range region)
        : TestPool(pinmalloc_pool_create_over(cache, access, region.pointer(), region.size())) {}
    ~TestPool() { REQUIRE(pinmalloc_pool_destroy(pool) == 0); }

    // Empty if the pool is full.
    pinmalloc::Range try_allocate(size_t size, size_t alignment = 0) const {
        void* block = pinmalloc_pool_allocate(pool, size, alignment);
        if (block == nullptr && errno != ENOMEM) ck_abort_msg("%s", pinmalloc_last_error());
        REQUIRE(pinmalloc::address_of(block) % std::max<size_t>(alignment, 16) == 0);
        return pinmalloc::Range::at(block, block != nullptr ? size : 0);
    }
    pinmalloc::Range allocate(size_t size, size_t alignment = 0) const {
        const pinmalloc::Range block = try_allocate(size, alignment);
        if (block.begin == 0) ck_abort_msg("%s", pinmalloc_last_error());
        return block;
    }
    std::vector<pinmalloc::Range> fill(size_t size) const {
        std::vector<pinmalloc::Range> blocks;
        for (pinmalloc::Range block; !(block = try_allocate(size)).empty();)
            blocks.push_back(block);
        return blocks;
    }

    void free(pinmalloc::Range block) const { pinmalloc_pool_free(pool, block.pointer()); }
    void free(const std::vector<pinmalloc::Range>& blocks) const {
        for (const pinmalloc::Range block : blocks) free(block);
    }

    // With only its key filled in, which is the same at both ends of the block.
    pinmalloc_registration registration_of(pinmalloc::Range block) const {
        pinmalloc_registration first{};
        pinmalloc_key last{};
        if (pinmalloc_pool_key(pool, block.pointer(), &first.key) != 0 ||
            pinmalloc_pool_key(pool, pinmalloc::pointer_to(block.end - 1), &last) != 0) {
            ck_abort_msg("%s", pinmalloc_last_error());
        }
        REQUIRE(first.key.index == last.index);
        return first;
    }

    pinmalloc_pool* const pool;

  private:
    explicit TestPool(pinmalloc_pool* made) : pool(made) {
        if (pool == nullptr) ck_abort_msg("%s", pinmalloc_last_error());
    }
};

// In a child, `misuse` must end the program, and say these words.
template <typename Misuse>
void expect_fatal(const char* words, Misuse misuse) {
    const int file = memfd_create("said", 0);
    const int status = status_of_child([&] {
        dup2(file, STDERR_FILENO);
        misuse();
    });
    std::string said(400, '\0');
    REQUIRE(pread(file, said.data(), said.size() - 1, 0) >= 0 && close(file) == 0);
    ck_assert_msg(
        WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT && said.find(words) != said.npos,
        "wanted '%s'; got status %d and '%s'", words, status, said.c_str());
}

}  // namespace test
