#include "cache/pool/pool.h"

#include "cache/core/drop.h"
#include "cache/core/errors.h"
#include "cache/pool/pieces.h"

namespace pinmalloc::cache {
namespace {

constinit Arena arena;
constinit std::atomic<BlockPool*> newest{nullptr};

// The right to change a pool's pieces. It is taken inside the gate, so a quiesce never leaves it
// with a thread that is held back.
class Turn : Immovable {
  public:
    enum Patience { if_free, wait };

    // It fails, whatever the patience, for a back end or a handler that this pool has called.
    Turn(BlockPool& pool, Patience patience) : pool_(pool) {
        poll_until([&] {
            const void* holder = nullptr;
            taken_ = pool.changer.compare_exchange_strong(holder, &this_thread);
            return taken_ || holder == &this_thread || patience == if_free;
        });
    }
    ~Turn() {
        if (taken_) pool_.changer = nullptr;
    }

    explicit operator bool() const { return taken_; }

  private:
    BlockPool& pool_;
    bool taken_ = false;
};

// Stops at the first that `accept` takes, which it calls with the turn. Leaves out those that are
// being changed.
BlockPool* find_pool(auto accept) {
    for (BlockPool* pool = newest; pool != nullptr && !pool->is_inherited();
         pool = pool->made_before) {
        if (const Turn turn(*pool, Turn::if_free); turn && accept(*pool)) return pool;
    }
    return nullptr;
}

bool shrink(const Cache* cache_or_all) {
    if (!held_locks.empty() || this_thread.backend_calls != 0) return false;
    const SlowPath slow_path;
    bool any = false;
    find_pool([&](BlockPool& pool) {
        if (pool.cache != nullptr && (cache_or_all == nullptr || pool.cache == cache_or_all))
            any |= pool.maps_own_memory && pool.bytes != 0 && remove_idle_pieces(pool);
        return false;
    });
    return any;
}

// A page is left out between two pieces, so that no block can lie across them.
int add_region(BlockPool& pool, Range region) {
    const Bytes grain = libpinmalloc.pools->grain();
    const Bytes longest = std::max(grain, align_down(pool.cache->device.backend.max_length, grain));
    for (Range rest = region; !rest.empty();) {
        const Range piece = Range::at(rest.begin, std::min(rest.size(), longest));
        if (const int error = add_piece(pool, piece)) return error;
        rest.begin = Range::at(piece.end, grain).end;
    }
    return 0;
}

// For a pool with no live block.
void end(BlockPool& pool) {
    remove_idle_pieces(pool);
    PINMALLOC_ASSERT(pool.pieces.empty());
    pool.cache = nullptr;
}

int explain_reentry(int code) {
    return explain(code, "a pool cannot be changed by a back end or a handler that it has called");
}

int explain_full(const BlockPool& pool, Bytes size) {
    return explain(ENOMEM,
                   "the pool has no room for %zu bytes: its %s is %zu bytes, and %zu are in use",
                   size, pool.maps_own_memory ? "max_bytes" : "region",
                   pool.maps_own_memory ? pool.max_bytes : pool.bytes,
                   libpinmalloc.pools->used_bytes(*pool.heap));
}

int grow_and_allocate(BlockPool& pool, Bytes size, Bytes alignment, void*& block) {
    constexpr Bytes too_much_to_map = Bytes{1} << 46;
    if (size > too_much_to_map || alignment > too_much_to_map)
        return explain(ENOMEM, "no pool has room for %zu bytes aligned to %zu", size, alignment);
    const SlowPath slow_path;
    const Turn turn(pool, Turn::wait);
    if (!turn) return explain_reentry(ENOMEM);
    if (pool.cache == nullptr) return explain(EINVAL, "the pool has been destroyed");
    const Bytes least = libpinmalloc.pools->least_piece(*pool.heap, size, alignment);
    bool may_shrink = true;
    // Another thread may have grown it meanwhile, or may use up the new piece first.
    while ((block = libpinmalloc.pools->try_allocate(*pool.heap, size, alignment)) == nullptr) {
        if (!pool.maps_own_memory || least > pool.max_bytes) return explain_full(pool, size);
        const int error = least <= pool.max_bytes - pool.bytes ? map_piece(pool, least, alignment)
                                                               : explain_full(pool, size);
        if (error == 0) continue;
        // Idle pieces that are too short make way, once.
        if (error != ENOMEM || !std::exchange(may_shrink, false) || !remove_idle_pieces(pool))
            return error;
    }
    return 0;
}

void* answer_shortage(void* pool, Bytes size, Bytes alignment) {
    void* block = nullptr;
    to_status(grow_and_allocate(*static_cast<BlockPool*>(pool), size, alignment, block));
    return block;
}

// Null if memory has run out.
BlockPool* claim_record(Cache& cache) {
    const auto claim = [&](BlockPool& pool) {
        if (pool.cache != nullptr) return false;
        pool.cache = &cache;
        return true;
    };
    if (BlockPool* spare = find_pool(claim)) return spare;
    BlockPool* pool = arena.make<BlockPool>();
    if (pool != nullptr) pool->heap = libpinmalloc.pools->make({answer_shortage, pool});
    if (pool == nullptr || pool->heap == nullptr) return nullptr;
    pool->owners = libpinmalloc.pools->owners(*pool->heap);
    claim(*pool);
    while (!newest.compare_exchange_weak(pool->made_before, pool)) {
    }
    return pool;
}

}  // namespace

int explain_inherited_pool() {
    return explain(EPERM,
                   "the pool's registrations are the parent process's; make a new one after fork");
}

int create_pool(Cache& cache, unsigned access, Bytes max_bytes, Range region, BlockPool*& pool) {
    const SlowPath slow_path;
    if (const int error = explain_impossible(cache, {})) return error;
    shrink_pools = shrink;
    if (pool = claim_record(cache); pool == nullptr) return explain_no_memory();
    const Turn turn(*pool, Turn::wait);
    pool->access = access & ~PINMALLOC_ACCESS_VOUCHED;
    pool->maps_own_memory = region.empty();
    pool->max_bytes = max_bytes;
    const int error = libpinmalloc.pools->begin(*pool->heap, region)
                          ? add_region(*pool, region)
                          : explain(E2BIG, "a region of %zu bytes is too long", region.size());
    if (error != 0) return end(*pool), error;
    const RegistryLock lock(cache);
    ++cache.contents.pools;
    return 0;
}

int destroy(BlockPool& pool) {
    const SlowPath slow_path;
    if (pool.is_inherited()) return 0;
    const Turn turn(pool, Turn::wait);
    if (!turn) return explain_reentry(EBUSY);
    if (pool.cache == nullptr) return explain(EINVAL, "the pool was destroyed twice");
    libpinmalloc.pools->drain(*pool.heap);
    if (const Bytes used = libpinmalloc.pools->used_bytes(*pool.heap))
        return explain(EBUSY, "the pool still has live blocks, in %zu KiB of its pages",
                       used / 1_KiB);
    Cache& cache = *pool.cache;
    end(pool);
    const RegistryLock lock;
    --cache.contents.pools;
    return 0;
}

int renew_key(const BlockPool& pool, Piece& piece) {
    const SlowPath slow_path;
    drop_backlog();
    return piece.key_is_current ? 0 : hold_piece(*pool.cache, piece);
}

}  // namespace pinmalloc::cache
