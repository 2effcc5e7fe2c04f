#include "tests/soak/pool.h"

#include <cerrno>

namespace soak {

Pool::Pool(Device& device, Memory region)
    : device_(device),
      pool_(region.empty()
                ? pinmalloc_pool_create(device.cache(), PINMALLOC_ACCESS_LOCAL_WRITE, 2_MiB)
                : pinmalloc_pool_create_over(device.cache(), PINMALLOC_ACCESS_LOCAL_WRITE,
                                             region.data(), region.size())) {
    if (pool_ == nullptr && errno != ENOMEM) give_up("no pool: %s", pinmalloc_last_error());
}

Pool::~Pool() {
    for (const Block& block : blocks_) check_and_free(block);
    if (pinmalloc_pool_destroy(pool_) != 0) give_up("destroy: %s", pinmalloc_last_error());
}

void Pool::replace_block(Device& other, Dice& dice) {
    if (pool_ == nullptr) return;
    // Often there is none, so that pieces become idle.
    const Bytes size = dice.one_in(2) ? dice.size(18) : 0;
    void* start = size != 0 ? pinmalloc_pool_allocate(pool_, size, 1 << dice.below(16)) : nullptr;
    if (start == nullptr && size != 0 && errno != ENOMEM) give_up("%s", pinmalloc_last_error());
    Block block{{static_cast<char*>(start), start != nullptr ? size : 0}, Pattern(dice)};
    if (start != nullptr) {
        block.contents.fill(block.memory);
        device_.round_trip(pool_, block.memory, block.contents, dice);
        other.round_trip(block.memory, block.contents, "a pool's block, acquired", dice);
    }
    {
        const std::lock_guard locked(mutex_);
        std::swap(block, blocks_[dice.below(blocks_.size())]);
    }
    check_and_free(block);
}

void Pool::check_and_free(Block block) {
    MUST(block.memory.empty() || block.contents.is_in(block.memory));
    pinmalloc_pool_free(pool_, block.memory.data());
}

}  // namespace soak
