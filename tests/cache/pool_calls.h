// Random calls on a pool, checked against a model. A test and the fuzzer supply the choices.
#pragma once

#include <map>

#include "tests/cache/model_device.h"
#include "tests/cache/pools.h"
#include "tests/support/choices.h"

namespace test {

// No two live blocks overlap, each lies within the registration that its key names, and no limit is
// passed. A region's pages are inaccessible.
inline void make_random_pool_calls(Choices& choose, unsigned most_calls) {
    using namespace pinmalloc;
    static const ModelMemory memory;
    static const Address reserved =
        address_of(mmap(nullptr, 32_MiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    const Bytes room = 256_KiB + choose.magnitude(24);
    const Range region = Range::at(reserved + choose.below(64_KiB), room);
    const bool over_region = choose.one_in(2);
    const ModelDevice device(memory, {}, 0, choose.one_in(3) ? 1_MiB : 0);
    const ModelDevice second(memory, {.max_bytes = choose.one_in(3) ? 5_MiB : 0, .max_count = 0});
    const auto pool = over_region ? TestPool(device.cache, remote_write, region)
                                  : TestPool(device.cache, remote_write, room);

    struct Live {
        Range block;
        int key;
    };
    std::map<Address, Live> live;
    const auto some_block = [&] { return std::next(live.begin(), choose.below(live.size())); };
    for (unsigned call = 0; call < most_calls && !choose.used_up(); ++call) {
        const std::size_t kind = choose.below(16);
        if (kind < 8 || live.empty()) {
            const Bytes size = choose.magnitude(choose.one_in(8) ? 22 : 17);
            const Range block =
                pool.try_allocate(size, choose.one_in(2) ? 1 << choose.below(19) : 0);
            if (block.empty()) continue;
            const auto next = live.lower_bound(block.begin);
            REQUIRE(next == live.end() || next->first >= block.end);
            REQUIRE(next == live.begin() || std::prev(next)->second.block.end <= block.begin);
            const pinmalloc_registration registration = pool.registration_of(block);
            REQUIRE(device.pin_of(registration).range.contains(block));
            REQUIRE(!over_region || region.contains(block));
            live[block.begin] = {block, registration.key.index};
        } else if (kind < 14) {
            const auto chosen = some_block();
            const pinmalloc_registration registration = pool.registration_of(chosen->second.block);
            REQUIRE(registration.key.index == chosen->second.key && device.holds(registration));
            pool.free(chosen->second.block);
            live.erase(chosen);
        } else if (kind == 14) {
            use(second.cache, some_block()->second.block, choose.one_in(2) ? remote_write : 0);
        } else if (choose.one_in(4)) {
            pinmalloc_cache_flush(nullptr);
        }
        REQUIRE(pinmalloc_cache_counter(device.cache, PINMALLOC_CACHE_PINNED_BYTES) <= room);
    }
    for (const auto& [address, each] : live) pool.free(each.block);
}

}  // namespace test
