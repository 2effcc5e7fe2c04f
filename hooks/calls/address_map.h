// A word for each page of the address space, which starts as 0. It is a radix tree in which one
// entry stands for all the pages below it, so a change costs the same at any size.
//
// It takes no lock, and so works in a signal handler and in a forked child. Like mmap, it leaves it
// to the program not to change one page on two threads at once. Threads that change neighbouring
// pages meet only where both split an entry, and one compare-and-swap settles whose node is kept.
// A node that is no longer needed waits beside its entry for the next split. So each node stands
// for the same addresses for ever, and a reader that is still in one finds nothing out of place.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <span>
#include <utility>

#include "base/assert.h"
#include "base/units.h"

namespace pinmalloc::hooks {

// `Memory::make<T>()` returns an object that lives for ever, or null.
template <typename Memory>
class AddressMap {
  public:
    using Value = Address;  // Even: an odd entry points to a node.

    // Where there is no memory for a node, all the pages of its entry get `in_doubt`.
    constexpr explicit AddressMap(Value in_doubt) : in_doubt_(in_doubt) {}

    // Calls `displaced(Value, Bytes)` for what it overwrites, unless that is 0. Returns false if it
    // had to use `in_doubt`.
    template <typename Displaced>
    bool assign(Range range, Value value, Displaced displaced) {
        PINMALLOC_ASSERT(!is_node(value) && (range.begin | range.end) % granule == 0);
        range = range.intersection(all);
        return range.empty() || assign(root_, root_shift, range, value, displaced);
    }

    // Calls `visit(Range, Value)` for each run of equal values, in order.
    template <typename Visit>
    void for_each(Range range, Visit visit) const {
        Range run{range.begin, range.begin};
        Value current = 0;
        const auto extend = [&](Range part, Value value) {
            if (value != current && !run.empty()) visit(std::exchange(run, part), current);
            run.end = part.end;
            current = value;
        };
        if (range.overlaps(all)) for_each(root_, root_shift, range.intersection(all), extend);
        if (range.end > all.end) extend({std::max(range.begin, all.end), range.end}, 0);
        if (!run.empty()) visit(run, current);
    }

  private:
    static constexpr unsigned level_bits = 6;
    static constexpr unsigned leaf_shift = 12;
    static constexpr unsigned root_shift = leaf_shift + 7 * level_bits;
    static constexpr std::size_t fanout = 1 << level_bits;
    static constexpr Bytes granule = Bytes{1} << leaf_shift;
    static constexpr Range all{0, Address{fanout} << root_shift};

    struct alignas(64) Node {
        std::array<std::atomic<Value>, fanout> entries{};
    };
    struct Branch : Node {
        std::array<std::atomic<Node*>, fanout> spares{};
    };

    static bool is_node(Value entry) { return entry % 2 != 0; }
    static Node* node_of(Value entry) { return pointer_to<Node>(entry - 1); }
    static std::size_t index_of(Address address, unsigned shift) {
        return (address >> shift) % fanout;
    }
    // As much of `range` as its first entry stands for.
    static Range first_part(Range range, unsigned shift) {
        return {range.begin, std::min(range.end, ((range.begin >> shift) + 1) << shift)};
    }

    // Goes down for as long as one entry holds all of `range`, and more.
    template <typename AnyNode>
    [[gnu::always_inline]] static AnyNode* descend(AnyNode* node, unsigned& shift, Range range) {
        const unsigned spread = std::bit_width((range.begin ^ (range.end - 1)) | range.size());
        while (shift >= spread) {
            const Value entry =
                node->entries[index_of(range.begin, shift)].load(std::memory_order_acquire);
            if (!is_node(entry)) break;
            node = node_of(entry);
            shift -= level_bits;
        }
        return node;
    }

    template <typename Visit>
    static void for_each(const Node& top, unsigned shift, Range range, Visit& visit) {
        const Node& node = *descend(&top, shift, range);
        for (Range part; !range.empty(); range.begin = part.end) {
            part = first_part(range, shift);
            const Value entry =
                node.entries[index_of(part.begin, shift)].load(std::memory_order_acquire);
            is_node(entry) ? for_each(*node_of(entry), shift - level_bits, part, visit)
                           : visit(part, entry);
        }
    }

    template <typename Displaced>
    bool assign(Node& top, unsigned shift, Range range, Value value, Displaced& displaced) {
        Node& node = *descend(&top, shift, range);
        if (shift == leaf_shift) {
            const std::span entries(&node.entries[index_of(range.begin, shift)],
                                    range.size() / granule);
            for (std::atomic<Value>& entry : entries) replace_page(entry, value, displaced);
            return true;
        }
        bool exact = true;
        for (Range part; !range.empty(); range.begin = part.end) {
            part = first_part(range, shift);
            const std::size_t index = index_of(part.begin, shift);
            if (node.entries[index].load(std::memory_order_relaxed) == value) continue;
            if (part.size() >> shift != 0) {
                replace(node, shift, index, value, displaced);
            } else if (Node* child = split(static_cast<Branch&>(node), shift, index)) {
                exact &= assign(*child, shift - level_bits, part, value, displaced);
            } else {
                replace(node, shift, index, in_doubt_, displaced);
                exact = false;
            }
        }
        return exact;
    }

    template <typename Displaced>
    static void replace_page(std::atomic<Value>& entry, Value value, Displaced& displaced) {
        const Value old = entry.load(std::memory_order_relaxed);
        entry.store(value, std::memory_order_release);
        if (old != 0 && old != value) displaced(old, granule);
    }

    template <typename Displaced>
    static void replace(Node& node, unsigned shift, std::size_t index, Value value,
                        Displaced& displaced) {
        std::atomic<Value>& entry = node.entries[index];
        if (shift == leaf_shift) return replace_page(entry, value, displaced);
        if (entry.load(std::memory_order_relaxed) == value) return;
        const Value old = entry.exchange(value);
        if (is_node(old)) {
            for (std::size_t each = 0; each < fanout; ++each)
                replace(*node_of(old), shift - level_bits, each, 0, displaced);
            static_cast<Branch&>(node).spares[index].store(node_of(old), std::memory_order_release);
        } else if (old != 0) {
            displaced(old, Bytes{1} << shift);
        }
    }

    static Node* split(Branch& branch, unsigned shift, std::size_t index) {
        Value old = branch.entries[index].load(std::memory_order_acquire);
        if (is_node(old)) return node_of(old);
        Node* child = branch.spares[index].exchange(nullptr);
        const bool is_leaf = shift - level_bits == leaf_shift;
        if (child == nullptr && is_leaf) child = Memory::template make<Node>();
        if (child == nullptr && !is_leaf) child = Memory::template make<Branch>();
        if (child == nullptr) return nullptr;
        do {
            for (std::atomic<Value>& entry : child->entries)
                entry.store(old, std::memory_order_relaxed);
            if (branch.entries[index].compare_exchange_strong(old, address_of(child) + 1))
                return child;
        } while (!is_node(old));
        branch.spares[index] = child;
        return node_of(old);
    }

    Branch root_;
    Value in_doubt_;
};

}  // namespace pinmalloc::hooks
