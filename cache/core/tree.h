// An intrusive interval tree: a treap whose nodes know how far their subtree reaches.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/units.h"

namespace pinmalloc::cache {

template <typename T>
struct TreeNode {
    Range key;
    Address reach = 0;  // The highest end in this subtree.
    T* left = nullptr;
    T* right = nullptr;
};

// Items may overlap or be equal. Each keeps its key for as long as it is in the tree.
template <typename T, TreeNode<T> T::*member>
class Tree {
  public:
    void insert(T* item) { root_ = insert(root_, item); }
    void remove(T* item) { root_ = remove(root_, item); }

    T* first() const {
        T* item = root_;
        while (item != nullptr && node(item).left != nullptr) item = node(item).left;
        return item;
    }

    // The lowest item that overlaps `range`, and that `accept` takes.
    template <typename Accept>
    T* find_overlapping(Range range, Accept accept) const {
        return range.empty() ? nullptr : find(root_, range.end - 1, range.begin + 1, accept);
    }
    T* find_overlapping(Range range) const {
        return find_overlapping(range, [](const T&) { return true; });
    }

    template <typename Accept>
    T* find_containing(Range range, Accept accept) const {
        return find(root_, range.begin, range.end, accept);
    }

  private:
    static TreeNode<T>& node(T* item) { return item->*member; }
    static Address reach(T* item) { return item != nullptr ? node(item).reach : 0; }

    static bool precedes(T* a, T* b) {
        return std::pair(node(a).key.begin, address_of(a)) <
               std::pair(node(b).key.begin, address_of(b));
    }

    // A hash of the item's address does for a random number.
    static std::uint64_t priority(T* item) {
        constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
        const std::uint64_t mixed = address_of(item) * golden_ratio;
        return (mixed ^ (mixed >> 32)) * golden_ratio;
    }

    static T* link(T* item, T* left, T* right) {
        node(item).left = left;
        node(item).right = right;
        node(item).reach = std::max({node(item).key.end, reach(left), reach(right)});
        return item;
    }

    // What comes before `pivot`, and what comes after.
    static std::pair<T*, T*> split(T* tree, T* pivot) {
        if (tree == nullptr) return {};
        if (precedes(tree, pivot)) {
            const auto [low, high] = split(node(tree).right, pivot);
            return {link(tree, node(tree).left, low), high};
        }
        const auto [low, high] = split(node(tree).left, pivot);
        return {low, link(tree, high, node(tree).right)};
    }

    static T* join(T* low, T* high) {
        if (low == nullptr || high == nullptr) return low != nullptr ? low : high;
        if (priority(low) > priority(high)) {
            return link(low, node(low).left, join(node(low).right, high));
        }
        return link(high, join(low, node(high).left), node(high).right);
    }

    static T* insert(T* tree, T* item) {
        if (tree == nullptr || priority(item) > priority(tree)) {
            const auto [low, high] = split(tree, item);
            return link(item, low, high);
        }
        return descend(tree, item, insert);
    }

    static T* remove(T* tree, T* item) {
        return tree == item ? join(node(item).left, node(item).right) : descend(tree, item, remove);
    }

    static T* descend(T* tree, T* item, T* (*change)(T*, T*)) {
        T* left = node(tree).left;
        T* right = node(tree).right;
        return precedes(item, tree) ? link(tree, change(left, item), right)
                                    : link(tree, left, change(right, item));
    }

    template <typename Accept>
    static T* find(T* tree, Address latest_begin, Address earliest_end, Accept& accept) {
        for (; reach(tree) >= earliest_end; tree = node(tree).right) {
            if (T* found = find(node(tree).left, latest_begin, earliest_end, accept)) return found;
            if (node(tree).key.begin > latest_begin) break;
            if (node(tree).key.end >= earliest_end && accept(*tree)) return tree;
        }
        return nullptr;
    }

    T* root_ = nullptr;
};

}  // namespace pinmalloc::cache
