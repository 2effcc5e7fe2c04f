// Random calls on the heap as plain objects, with every result checked.
#pragma once

#include <array>
#include <atomic>

#include "base/guards.h"
#include "malloc/core/allocator.h"
#include "tests/support/choices.h"

namespace test {

// Live blocks, each with the byte that it was stamped with. Threads may share a shelf.
using Shelf = std::array<std::atomic<pinmalloc::Address>, 2048>;

class Customer {
  public:
    Customer(Shelf& shelf, Choices& choices) : shelf_(shelf), choices_(choices) {}

    void act();
    void act(unsigned times);
    void free_everything();

    // Otherwise a refusal of a modest request fails the test.
    bool memory_may_run_out = false;
    unsigned refusals = 0;

  private:
    struct Block;

    void allocate(std::size_t place, pinmalloc::heap::Request request);
    void reallocate(std::size_t place, pinmalloc::Bytes size);
    void ask_for_too_much(std::size_t place);
    void act_on_many();
    pinmalloc::Bytes size_for(std::size_t place);
    void note_refusal();

    Block take(std::size_t place);
    void shelve(std::size_t place, void* block, pinmalloc::Bytes size);

    Shelf& shelf_;
    Choices& choices_;
    unsigned stamps_ = 0;
};

// While this lives, a handler checks each report, and uses the heap itself.
class BusyHandler : pinmalloc::Immovable {
  public:
    BusyHandler();
    ~BusyHandler();

    std::atomic<unsigned> reports{0};
};

// Once all blocks are freed and all other threads have exited, a trim must leave nothing.
void expect_empty_heap();

}  // namespace test
