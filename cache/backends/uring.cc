// Registrations as io_uring's fixed buffers.
#include <liburing.h>

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "base/attributes.h"
#include "base/clock.h"
#include "base/kernel.h"
#include "base/lockable.h"
#include "base/raw_syscall.h"
#include "cache/backends/user_budget.h"
#include "cache/core/cache.h"
#include "cache/core/errors.h"

using namespace std::chrono_literals;
using namespace pinmalloc;
using namespace pinmalloc::cache;

namespace {

// The kernel's limits.
constexpr std::size_t most_slots = 16384;
constexpr Bytes longest_buffer = 1_GiB;

// When the kernel will have let go of every removed buffer. All rings draw on one allowance.
constinit std::atomic<Time> unpinned_by{Time{}};

// Not through liburing, which prefers a ring's registered number. On another thread, where any
// release may happen, that number means another ring.
int change_ring(const io_uring& ring, unsigned operation, const void* argument, Bytes size) {
    const long result =
        raw_syscall(SYS_io_uring_register, ring.ring_fd, operation,
                    static_cast<long>(address_of(argument)), static_cast<long>(size));
    return result < 0 ? static_cast<int>(-result) : 0;
}

// A ring is charged a whole huge page for one pinned byte. Advice that covers only part of one
// makes the kernel split it, though not once it is pinned, nor before it exists.
void split_huge_pages_at_ends(Range buffer) {
    constexpr int cold = 20;            // MADV_COLD
    constexpr int populate_write = 23;  // MADV_POPULATE_WRITE
    const Range pages = buffer.whole_pages();
    if ((pages.begin | pages.end) % huge_page_bytes() == 0) return;
    for (const Address page : {pages.begin, pages.end - page_size()}) {
        kernel(SYS_madvise, page, page_size(), populate_write);
        kernel(SYS_madvise, page, page_size(), cold);
        if (pages.size() == page_size()) break;
    }
}

// Takes no lock, so a buffer can be dropped from anywhere.
class BufferTable {
  public:
    BufferTable(io_uring* ring, std::size_t slots) : ring_(ring), slots_(slots) {}

    int add(iovec buffer, int& slot) {
        slot = claim_slot();
        if (slot < 0) return ENOSPC;
        if (limit_is_small_) split_huge_pages_at_ends(Range::at(buffer.iov_base, buffer.iov_len));
        int error = update(slot, buffer);
        while (error == ENOMEM && now() < unpinned_by.load()) {
            sleep_for(20ms);
            error = update(slot, buffer);
        }
        if (error != 0) free_slot(slot);
        return error;
    }

    int remove(int slot) {
        if (const int error = update(slot, {})) return error;
        if (lag_ != 0ms) unpinned_by = now() + lag_;
        free_slot(slot);
        return 0;
    }

    static void close(void* table) {
        change_ring(*static_cast<BufferTable*>(table)->ring_, IORING_UNREGISTER_BUFFERS, nullptr,
                    0);
        free(table);
        user_budget::leave();
    }

  private:
    using Word = std::uint64_t;
    static constexpr unsigned word_bits = 64;

    int update(int slot, iovec buffer) const {
        io_uring_rsrc_update2 change{};
        change.offset = slot;
        change.data = address_of(&buffer);
        change.nr = 1;
        return change_ring(*ring_, IORING_REGISTER_BUFFERS_UPDATE, &change, sizeof change);
    }

    int claim_slot() {
        for (std::size_t first = 0; first < slots_; first += word_bits) {
            std::atomic<Word>& word = taken_[first / word_bits];
            for (Word seen = word; seen != ~Word{0};) {
                const unsigned bit = std::countr_one(seen);
                if (first + bit >= slots_) return -1;
                if (word.compare_exchange_weak(seen, seen | Word{1} << bit)) return first + bit;
            }
        }
        return -1;
    }

    void free_slot(int slot) { taken_[slot / word_bits] &= ~(Word{1} << slot % word_bits); }

    io_uring* const ring_;
    const std::size_t slots_;
    const bool limit_is_small_ = lockable_bytes() < 1_GiB;
    const Time lag_ = rings_unpin_late() ? 1500ms : 0ms;
    std::array<std::atomic<Word>, most_slots / word_bits> taken_{};
};

std::int64_t charge_for(void* address, size_t length) {
    return static_cast<std::int64_t>(Range::at(address, length).whole_pages().size());
}

int add_buffer(void* table, void* address, size_t length, unsigned /*access*/, pinmalloc_key* key) {
    const int error = static_cast<BufferTable*>(table)->add({address, length}, key->index);
    if (error == 0) user_budget::charge(charge_for(address, length));
    return error;
}

int remove_buffer(void* table, void* address, size_t length, pinmalloc_key key) {
    const int error = static_cast<BufferTable*>(table)->remove(key.index);
    if (error == 0) user_budget::charge(-charge_for(address, length));
    return error;
}

int explain_no_table(int code) {
    if (code == EBUSY) return explain(code, "the ring already has fixed buffers, or a cache");
    return explain(code, "cannot give the ring a table of fixed buffers (Linux 5.19 or later): %s",
                   strerror(code));
}

}  // namespace

PINMALLOC_EXPORT pinmalloc_cache* pinmalloc_cache_create_uring(
    io_uring* ring, const pinmalloc_cache_limits* limits) {
    if (ring == nullptr) return no_cache(explain(EINVAL, "the ring is NULL"));
    if (ring->ring_fd < 0) {
        return no_cache(explain(EINVAL,
                                "the ring has no file descriptor, which other threads need "
                                "to drop its buffers"));
    }
    const bool limited = limits != nullptr && limits->max_count != 0;
    const std::size_t slots = limited ? std::min(limits->max_count, most_slots) : most_slots;
    auto* table = static_cast<BufferTable*>(malloc(sizeof(BufferTable)));
    if (table == nullptr) return no_cache(explain_no_memory());
    io_uring_rsrc_register empty_table{};
    empty_table.nr = slots;
    empty_table.flags = IORING_RSRC_REGISTER_SPARSE;
    if (const int error =
            change_ring(*ring, IORING_REGISTER_BUFFERS2, &empty_table, sizeof empty_table)) {
        free(table);
        return no_cache(explain_no_table(error));
    }
    user_budget::join();
    const pinmalloc_backend backend{add_buffer, remove_buffer,
                                    std::construct_at(table, ring, slots), longest_buffer,
                                    PINMALLOC_BACKEND_SIGNAL_SAFE};
    Cache* cache = create({.backend = backend,
                           .max_count = most_slots,
                           .name = "the ring",
                           .close = BufferTable::close,
                           .allowance = user_budget::allowance,
                           .usable_after_fork = false},
                          limits);
    if (cache == nullptr) {
        const KeepErrno keep_errno;
        BufferTable::close(table);
    }
    return cache;
}
