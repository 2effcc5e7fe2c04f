// Each system call of the heap fails in turn, from its very first.
#include <sys/mman.h>

#include <cstring>

#include "malloc/core/fast_paths.h"
#include "tests/faults/failing_calls.h"
#include "tests/hooks/fixtures.h"
#include "tests/malloc/customer.h"
#include "tests/support/process.h"

using namespace pinmalloc;
using namespace test;
namespace {

constexpr Bytes marked_size = 256_KiB;

Shelf shelf;

// If the heap cannot take the mark off, it must not hand out these pages as they are.
void free_a_marked_block(Mark mark) {
    void* block = heap::allocate({marked_size, page_size()}, {});
    if (block == nullptr) return;
    memset(block, 1, marked_size);
    heap::process_heap.marks().note(Range::at(block, marked_size), mark);
    if (mark == Mark::protection) mprotect(block, marked_size, PROT_NONE);
    heap::deallocate_fast(block);
}

// Returns how many requests were refused.
unsigned use_the_heap(bool memory_may_run_out) {
    Choices choices(1);
    Customer customer(shelf, choices);
    customer.memory_may_run_out = memory_may_run_out;
    const BusyHandler handler;
    for (const Mark mark :
         {Mark::protection, Mark::lock, Mark::fork, Mark::advice, Mark::page_size, Mark::lasting}) {
        customer.act(30);
        free_a_marked_block(mark);
        heap::deallocate_fast(heap::allocate({70_MiB}, {}));
    }
    heap::trim(0);
    customer.act(30);
    return customer.refusals;
}

// A failed MAP_FIXED may have left a gap that is a stranger's by now, so that range is given up.
constexpr Bytes most_given_up = marked_size;

void expect_a_whole_heap(Bytes virtual_before) {
    use_the_heap(false);
    Choices none(0);
    Customer(shelf, none).free_everything();
    expect_empty_heap();
    heap::process_heap.release_everything();
    REQUIRE(heap::process_heap.usage().mapped <= most_given_up);
    // What stays is the heap's own records.
    REQUIRE(virtual_bytes() <= virtual_before + 8_MiB);
}

void fail_each(long call, int error, bool lasting) {
    forbid_huge_pages();
    const Fault fault{call, error, lasting};
    Bytes virtual_before = 0;
    const auto suffer = [&] {
        virtual_before = virtual_bytes();
        const unsigned refusals = use_the_heap(call == SYS_mmap);
        REQUIRE(lasting || refusals == 0);  // One failure is worth another try.
    };
    const auto recover = [&] { expect_a_whole_heap(virtual_before); };
    REQUIRE(fail_each_in_turn(fault, suffer, recover) > 0);
}

}  // namespace

TEST_WITH(each_mmap_fails, 2, 120) { fail_each(SYS_mmap, ENOMEM, round == 1); }
TEST_WITH(each_munmap_fails, 2, 120) { fail_each(SYS_munmap, ENOMEM, round == 1); }
TEST_WITH(each_madvise_fails, 2, 120) { fail_each(SYS_madvise, EINVAL, round == 1); }
TEST(each_munlock_fails) { fail_each(SYS_munlock, ENOMEM, true); }
TEST(each_pread_fails) { fail_each(SYS_pread64, EIO, true); }
TEST(each_msync_fails) { fail_each(SYS_msync, EPERM, true); }
TEST(each_process_vm_readv_fails) { fail_each(SYS_process_vm_readv, EPERM, true); }
TEST(each_mprotect_fails) { fail_each(SYS_mprotect, ENOMEM, true); }
