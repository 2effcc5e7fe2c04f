#include "cache/pool/pieces.h"

#include <sys/mman.h>

#include <cstring>

#include "base/kernel.h"
#include "base/lockable.h"
#include "base/raw_syscall.h"
#include "cache/core/drop.h"
#include "cache/core/errors.h"
#include "cache/core/hit.h"
#include "cache/core/miss.h"

namespace pinmalloc::cache {
namespace {

// Registering makes a piece resident. So a pool doubles only until its pieces are this long, and
// then grows by a quarter.
constexpr Bytes first_piece = 2_MiB;
constexpr Bytes longest_doubling = 128_MiB;
// Of a limit that others need too, a piece takes more than this part only for one block.
constexpr Bytes parts_of_limit = 8;
// From here on, a piece holds so few blocks that what they leave over matters.
constexpr Bytes big_block = 256_KiB;

Bytes next_size(const BlockPool& pool, Bytes least) {
    const Cache& cache = *pool.cache;
    const Bytes step =
        std::clamp(pool.bytes, first_piece, std::max(longest_doubling, pool.bytes / 4));
    const Bytes size = std::min({step, pool.max_bytes - pool.bytes, cache.device.backend.max_length,
                                 std::min(cache.limit.bytes, lockable_bytes()) / parts_of_limit});
    const Bytes unit = least >= big_block ? least : libpinmalloc.pools->grain();
    return std::max(least, size - size % unit);
}

// It adjoins no other mapping, and so no other piece. Empty on failure.
Range map_apart(Bytes size, Bytes alignment) {
    const bool gets_huge_pages =
        size >= huge_page_bytes() && libpinmalloc.settings().huge_pages != Switch::off;
    alignment =
        std::max(alignment, gets_huge_pages ? huge_page_bytes() : libpinmalloc.pools->grain());
    const Bytes padded = size + alignment + page_size();
    void* memory =
        mmap(nullptr, padded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return {};
    const Range mapped = Range::at(memory, padded);
    const Range range = Range::at(align_up(mapped.begin + 1, alignment), size);
    for (const Range spare : {Range{mapped.begin, range.begin}, Range{range.end, mapped.end}})
        munmap(spare.pointer(), spare.size());
    if (gets_huge_pages) madvise(range.pointer(), size, MADV_HUGEPAGE);
    // Past the hooks, which would take it for a sign of ibv_fork_init.
    if (fork_takes_pinned_pages()) kernel(SYS_madvise, range.begin, size, MADV_DONTFORK);
    return range;
}

void count(BlockPool& pool, std::int64_t bytes) {
    pool.bytes += bytes;
    if (tally != nullptr) tally->pool_bytes.add(bytes);
}

// Ends its registrations in every cache, but for those that somebody else still holds.
void withdraw(Piece& piece) {
    const Range range = piece.range();
    {
        const RegistryLock lock;
        registry.remove_piece(piece);
    }
    while (PieceHold* hold = piece.holds.pop_front()) {
        put(*static_cast<Hold*>(hold->registration.private_lease),
            hold->registration.private_serial);
        const RegistryLock lock;
        registry.spare_piece_holds.give_back(hold);
    }
    drop_doomed_and_wait({.range = range});
    const RegistryLock lock;
    registry.spare_pieces.give_back(&piece);
}

}  // namespace

int hold_piece(Cache& cache, Piece& piece) {
    PieceHold* hold = (RegistryLock(), registry.spare_piece_holds.take());
    if (hold == nullptr) return explain_no_memory();
    const int error = acquire_piece(cache, piece, hold->registration);
    const RegistryLock lock;
    error == 0 ? piece.holds.push_back(hold) : registry.spare_piece_holds.give_back(hold);
    return error;
}

int add_piece(BlockPool& pool, Range range) {
    Piece* piece = nullptr;
    {
        const RegistryLock lock;
        if (piece = registry.spare_pieces.take(); piece == nullptr) return explain_no_memory();
        piece->access = pool.access;
        piece->by_address.set_key(range);
        if (!registry.add_piece(*piece)) {
            registry.spare_pieces.give_back(piece);
            return explain(EEXIST, "another pool has some of the %zu bytes at %p", range.size(),
                           range.pointer());
        }
    }
    int error = hold_piece(*pool.cache, *piece);
    if (error == 0 && !libpinmalloc.pools->add(*pool.heap, range, piece))
        error = explain_no_memory();
    if (error != 0) return withdraw(*piece), error;
    pool.pieces.push_back(piece);
    count(pool, static_cast<std::int64_t>(range.size()));
    return 0;
}

int map_piece(BlockPool& pool, Bytes least, Bytes alignment) {
    for (Bytes size = next_size(pool, least);;
         size = std::max(least, align_down(size / 2, libpinmalloc.pools->grain()))) {
        const Range range = map_apart(size, alignment);
        const int error = range.empty() ? explain(ENOMEM, "cannot map %zu bytes for the pool: %s",
                                                  size, strerror(errno))
                                        : add_piece(pool, range);
        if (error == 0) return 0;
        if (!range.empty()) munmap(range.pointer(), range.size());
        if (!is_lack_of_room(error) && error != ENOBUFS && error != E2BIG) return error;
        if (size == least) return ENOMEM;
    }
}

bool remove_idle_pieces(BlockPool& pool) {
    const Bytes before = pool.bytes;
    libpinmalloc.pools->drain(*pool.heap);
    for (Piece *piece = pool.pieces.front(), *next = nullptr; piece != nullptr; piece = next) {
        next = piece->links.next;
        const Range range = piece->range();
        if (!libpinmalloc.pools->remove_if_idle(*pool.heap, range)) continue;
        pool.pieces.remove(piece);
        count(pool, -static_cast<std::int64_t>(range.size()));
        withdraw(*piece);
        if (pool.maps_own_memory) munmap(range.pointer(), range.size());
    }
    return pool.bytes != before;
}

}  // namespace pinmalloc::cache
