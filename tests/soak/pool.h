#pragma once

#include "tests/soak/device.h"

namespace soak {

// A pool, with a few blocks that any thread may replace.
class Pool : pinmalloc::Immovable {
  public:
    // It maps its own memory if `region` is empty.
    explicit Pool(Device& device, Memory region = {});
    ~Pool();

    // Transfers a new block with the pool's key and through `other`, and frees an old one.
    void replace_block(Device& other, Dice& dice);

  private:
    struct Block {
        Memory memory;
        Pattern contents;
    };

    void check_and_free(Block block);

    Device& device_;
    pinmalloc_pool* const pool_;
    std::mutex mutex_;
    std::array<Block, 16> blocks_;
};

}  // namespace soak
