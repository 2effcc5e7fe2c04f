#include "tests/malloc/customer.h"

#include <cerrno>

#include "dispatch/dispatcher.h"
#include "malloc/core/fast_paths.h"
#include "malloc/core/host.h"
#include "tests/support/test.h"

using namespace pinmalloc;
using heap::Pages;

namespace test {
namespace {

// Only the first few places hold long blocks, which bounds the memory.
constexpr std::size_t roomy_places = 24;
constexpr unsigned stamp_shift = 56;

// The bytes that stand for a block: where links go, its end, and some of its pages.
template <typename Visit>
void for_each_sample(void* block, Bytes size, Visit visit) {
    auto* bytes = static_cast<std::uint8_t*>(block);
    for (const Bytes at : {Bytes{0}, Bytes{5}, size - 1}) {
        if (at < size) visit(bytes[at], at);
    }
    for (Bytes at = Pages::size; at < size; at += at < 8 * Pages::size ? Pages::size : at) {
        visit(bytes[at], at);
    }
}

void* allocate_as_programs_do(heap::Request request) {
    if (request.zeroed) return heap::allocate_zeroed_slowly(request.size, {});
    return request.alignment == heap::least_alignment
               ? heap::allocate_fast(request.size)
               : heap::allocate_aligned_fast(request.size, request.alignment);
}

void check_and_use_the_heap(void* address, size_t length, void* handler) {
    const Range range = Range::at(address, length);
    REQUIRE(!range.empty() && range == range.whole_pages() && !heap_may_release());
    static_cast<BusyHandler*>(handler)->reports.fetch_add(1, std::memory_order_relaxed);
    for (const Bytes size : {Bytes{48}, 100_KiB}) {
        void* block = heap::allocate_fast(size);
        REQUIRE(block == nullptr || !range.overlaps(Range::at(block, size)));
        heap::deallocate_fast(block);
    }
}

}  // namespace

struct Customer::Block {
    explicit Block(Address packed)
        : address(pointer_to(packed & ((Address{1} << stamp_shift) - 1))),
          size(packed != 0 ? heap::usable_size(address) : 0),
          stamp(packed >> stamp_shift) {
        expect_stamp(address, size);
    }

    void expect_stamp(void* copy, Bytes length) const {
        for_each_sample(copy, size, [&](std::uint8_t& byte, Bytes at) {
            REQUIRE(at >= length || byte == stamp);
        });
    }

    void free() const {
        errno = EDOM;
        heap::deallocate_fast(address);
        REQUIRE(errno == EDOM);
    }

    void* address;
    Bytes size;
    std::uint8_t stamp;
};

void Customer::act() {
    const std::size_t place = choices_.below(choices_.one_in(2) ? roomy_places : shelf_.size());
    const std::size_t action = choices_.below(128);
    if (action < 40) return take(place).free();
    if (action < 80) return allocate(place, {.size = size_for(place), .zeroed = action % 4 == 0});
    if (action < 88) {
        const Bytes alignment = heap::least_alignment
                                << choices_.below(place < roomy_places ? 19 : 11);
        return allocate(place, {size_for(place), alignment});
    }
    if (action < 116) return reallocate(place, size_for(place) + 1);
    if (action < 126) return act_on_many();
    if (action == 126) {
        heap::trim(choices_.magnitude(24) - 1);
    } else if (choices_.one_in(4)) {
        ask_for_too_much(place);
    }
}

void Customer::act(unsigned times) {
    for (; times > 0 && !choices_.used_up(); --times) act();
}

void Customer::free_everything() {
    for (std::size_t place = 0; place < shelf_.size(); ++place) {
        if (shelf_[place].load(std::memory_order_relaxed) != 0) take(place).free();
    }
}

// Runs of one size fill and empty bins and slabs.
void Customer::act_on_many() {
    const std::size_t first = choices_.below(shelf_.size());
    const std::size_t end = std::min(first + choices_.magnitude(9), shelf_.size());
    const std::size_t step = 1 + choices_.below(2);
    const Bytes size = choices_.one_in(2) ? choices_.magnitude(14) : 0;
    for (std::size_t place = first; place < end; place += step) {
        size != 0 ? allocate(place, {size}) : take(place).free();
    }
}

void Customer::allocate(std::size_t place, heap::Request request) {
    void* block = allocate_as_programs_do(request);
    if (block == nullptr) return note_refusal();
    REQUIRE(address_of(block) % request.alignment == 0);
    if (request.zeroed) {
        for_each_sample(block, request.size, [](std::uint8_t& byte, Bytes) { REQUIRE(byte == 0); });
    }
    shelve(place, block, request.size);
}

void Customer::reallocate(std::size_t place, Bytes size) {
    const Block old = take(place);
    if (old.address == nullptr) return;
    void* block = heap::reallocate_slowly(old.address, size, {});
    if (block == nullptr) {
        note_refusal();
        block = old.address;
        size = old.size;
    }
    old.expect_stamp(block, size);
    shelve(place, block, size);
}

// More than there are addresses for, so no overcommitting kernel grants it.
void Customer::ask_for_too_much(std::size_t place) {
    const Bytes size = SIZE_MAX >> choices_.below(8);
    const Block old = take(place);
    REQUIRE(heap::allocate_fast(size) == nullptr && errno == ENOMEM);
    REQUIRE(heap::allocate_aligned_fast(1, size / 2 + 1) == nullptr);
    if (old.address == nullptr) return;
    REQUIRE(heap::reallocate_slowly(old.address, size, {}) == nullptr);
    old.expect_stamp(old.address, old.size);
    shelve(place, old.address, old.size);
}

Bytes Customer::size_for(std::size_t place) {
    if (place >= roomy_places) return choices_.magnitude(16) - 1;
    return choices_.magnitude(place < 2 ? 12 : 8) * 15_KiB - choices_.below(2);
}

void Customer::note_refusal() {
    REQUIRE(memory_may_run_out && errno == ENOMEM);
    ++refusals;
}

Customer::Block Customer::take(std::size_t place) { return Block(shelf_[place].exchange(0)); }

void Customer::shelve(std::size_t place, void* block, Bytes size) {
    const Bytes usable = heap::usable_size(block);
    REQUIRE(usable >= size);
    const std::uint8_t stamp = 1 + (place + ++stamps_) % 255;
    for_each_sample(block, usable, [&](std::uint8_t& byte, Bytes) { byte = stamp; });
    Block(shelf_[place].exchange(address_of(block) | Address{stamp} << stamp_shift)).free();
}

BusyHandler::BusyHandler() {
    REQUIRE(!subscribe({.before = check_and_use_the_heap, .context = this}));
}

BusyHandler::~BusyHandler() {
    REQUIRE(!unsubscribe({.before = check_and_use_the_heap, .context = this}));
}

void expect_empty_heap() {
    heap::trim(0);
    const heap::Heap::Usage usage = heap::process_heap.usage();
    if (usage.used == 0 && usage.retained == 0) return;
    ck_abort_msg("%zu bytes are still used, and %zu retained", usage.used, usage.retained);
}

}  // namespace test

constinit const pinmalloc::heap::Host pinmalloc::heap::host{.start = [] { started = true; },
                                                            .watch_own_stack = [] {}};
