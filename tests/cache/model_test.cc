// Seeded property tests. The round is the seed.
#include <algorithm>
#include <random>
#include <set>
#include <vector>

#include "cache/core/tree.h"
#include "tests/cache/model_device.h"
#include "tests/cache/standalone.h"

using namespace pinmalloc;
using namespace test;

namespace {

// Random calls, with the cache's promises checked after each.
class Game {
  public:
    explicit Game(unsigned seed)
        : random_(seed),
          limits_{(24 + pick(200)) * page_size(), 2 + pick(30)},
          foreign_(seed % 4 == 3),
          device_(memory_, limits_) {}

    void play() {
        for (int move = 0; move < 3000; ++move) {
            const size_t choice = pick(100);
            if (choice < 45) {
                acquire_one();
            } else if (choice < 90) {
                put_one();
            } else if (choice < 99) {
                release_some();
            } else {
                flush();
            }
            check_the_counts();
        }
        while (!held_.empty()) put_one();
    }

  private:
    size_t pick(size_t count) { return random_() % count; }
    Range some_pages() { return memory_.pages(pick(48), 1 + pick(6)); }

    void acquire_one() {
        const Range pages = some_pages();
        const Range bytes{pages.begin + pick(100), pages.end - pick(100)};
        const unsigned access = std::array{0U, local_write, remote_read, remote_write}[pick(4)];
        const auto before = device_.pins();
        pinmalloc_registration got;
        if (pinmalloc_cache_acquire(device_.cache, bytes.pointer(), bytes.size(), access, &got)) {
            REQUIRE(errno == ENOBUFS);
            const auto pins = device_.pins();
            for (const auto& [key, pin] : pins) REQUIRE(is_held(key));
            REQUIRE(pins.size() == limits_.max_count ||
                    pinned_bytes() + pages.size() > limits_.max_bytes);
            return;
        }
        const auto pin = device_.pin_of(got);
        REQUIRE(!device_.is_stale(got) && !withdrawn_.contains(got.key.index));
        REQUIRE(pin.range == range_of(got) && pin.range.contains(pages));
        if (access > local_write) {
            REQUIRE(pin.range == pages && pin.access == access);
        } else {
            REQUIRE(pin.access == access || pin.access == local_write);
        }
        if (!before.contains(got.key.index)) check_it_had_to_miss(before, pages, access);
        held_.push_back(got);
    }

    // One that is in use may have been replaced by a wider one, which has gone since.
    void check_it_had_to_miss(const auto& pins, Range pages, unsigned access) const {
        for (const auto& [key, pin] : pins) {
            if (withdrawn_.contains(key) || is_held(key)) continue;
            REQUIRE(pin.range != pages || pin.access != access);
        }
    }

    void put_one() {
        if (held_.empty()) return;
        std::swap(held_[pick(held_.size())], held_.back());
        const pinmalloc_registration hold = held_.back();
        held_.pop_back();
        put(hold);
        const int key = hold.key.index;
        if (withdrawn_.contains(key) && !is_held(key)) REQUIRE(!device_.holds(hold));
        if (pick(8) == 0) REQUIRE(pinmalloc_cache_put(&hold) == -1);
    }

    void release_some() {
        const Range pages = some_pages();
        const auto before = device_.pins();
        const Report report(pages);
        const auto after = device_.pins();
        for (const auto& [key, pin] : before) {
            const bool touched = pin.range.overlaps(pages);
            if (touched) withdrawn_.insert(key);
            REQUIRE(after.contains(key) == (!touched || is_held(key) || foreign_));
        }
        memory_.replace_pages(pages);
    }

    void flush() {
        pinmalloc_cache_flush(device_.cache);
        for (const auto& [key, pin] : device_.pins()) {
            REQUIRE(is_held(key));
            withdrawn_.insert(key);
        }
    }

    void check_the_counts() const {
        for (const auto& hold : held_) REQUIRE(device_.holds(hold));
        const size_t count = device_.pins().size();
        const Bytes bytes = pinned_bytes();
        REQUIRE(count <= limits_.max_count && count == registrations(device_.cache));
        REQUIRE(bytes <= limits_.max_bytes &&
                bytes == pinmalloc_cache_counter(device_.cache, PINMALLOC_CACHE_PINNED_BYTES));
    }

    Bytes pinned_bytes() const {
        Bytes total = 0;
        for (const auto& [key, pin] : device_.pins()) total += pin.range.size();
        return total;
    }

    bool is_held(int key) const {
        return std::any_of(held_.begin(), held_.end(),
                           [&](const auto& hold) { return hold.key.index == key; });
    }

    std::mt19937 random_;
    const pinmalloc_cache_limits limits_;
    const bool foreign_;
    ModelMemory memory_;
    ModelDevice device_;
    std::vector<pinmalloc_registration> held_;
    std::set<int> withdrawn_;  // Keys that must never be handed out again.
};

struct Item {
    cache::TreeNode<Item> node;
    bool present = false;
};

}  // namespace

TEST_WITH(random_calls_keep_every_promise, 16, 60) {
    if (round % 4 == 3) pretend_foreign_allocator();
    Game(round).play();
}

TEST_WITH(the_tree_finds_what_a_scan_finds, 2, 60) {
    std::mt19937 random(round);
    const auto some_range = [&] { return Range::at(random() % 2000, 1 + random() % 60); };
    std::vector<Item> items(300);
    cache::Tree<Item, &Item::node> tree;
    for (int move = 0; move < 2000; ++move) {
        Item& item = items[random() % items.size()];
        if (item.present) {
            tree.remove(&item);
        } else {
            item.node.set_key(some_range());
            tree.insert(&item);
        }
        item.present = !item.present;

        const Range query = some_range();
        std::set<const Item*> overlapping;
        tree.first_overlapping(query,
                               [&](Item& each) { return !overlapping.insert(&each).second; });
        const Item* lowest = tree.first_overlapping(query, [](Item&) { return true; });
        REQUIRE(tree.first_overlapping(query) == lowest);
        const auto [before, after] = tree.around(0, {query.begin, 0});
        for (const Item& each : items) {
            const Range key = each.node.key();
            REQUIRE(overlapping.contains(&each) == (each.present && key.overlaps(query)));
            if (!each.present) continue;
            REQUIRE(tree.first()->node.begin <= key.begin);
            REQUIRE(key.begin < query.begin ? key.begin <= before->node.begin
                                            : key.begin >= after->node.begin);
        }
    }
}
