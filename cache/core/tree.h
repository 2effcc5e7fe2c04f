// An intrusive interval tree: a treap whose nodes know how far their subtree reaches.
//
// One thread at a time changes it. Others may call empty(), around() and first_overlapping()
// meanwhile, if items are never unmapped. Such a search ends, but its answer may be wrong, so its
// caller must check it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <utility>

#include "base/assert.h"
#include "base/relaxed.h"
#include "base/units.h"

namespace pinmalloc::cache {

template <typename T>
struct TreeNode {
    Published<Address> begin;
    Published<Address> end;
    Published<unsigned> group;  // It sorts first. Searches for overlaps need it to be 0.
    Published<Address> reach;   // The highest end in this subtree.
    Published<T*> left;
    Published<T*> right;

    Range key() const { return {begin, end}; }
    void set_key(Range range) { begin = range.begin, end = range.end; }
};

// Items may overlap or be equal. Each keeps its key for as long as it is in the tree.
template <typename T, TreeNode<T> T::*member>
class Tree {
  public:
    void insert(T* item) { root_ = insert(root_, item); }
    void remove(T* item) { root_ = remove(root_, item); }

    bool empty() const { return root_ == nullptr; }
    T* first() const { return around(0, {}).second; }

    // The last item that sorts before this key, and the first that does not.
    std::pair<T*, T*> around(unsigned group, Range key) const {
        std::pair<T*, T*> found;
        for (T* item = root_; item != nullptr;) {
            const bool before = rank(item) < Rank{group, key.begin, key.end, 0};
            (before ? found.first : found.second) = item;
            item = before ? node(item).right : node(item).left;
        }
        return found;
    }

    T* first_overlapping(Range range) const {
        for (T* item = root_; item != nullptr;) {
            T* left = node(item).left;
            const bool go_left = reach(left) > range.begin;
            if (!go_left && node(item).key().overlaps(range)) return item;
            item = go_left ? left : node(item).right;
        }
        return nullptr;
    }

    // The lowest item that overlaps `range`, and that `accept` takes.
    T* first_overlapping(Range range, auto accept) const { return find(root_, range, accept); }

  private:
    using Rank = std::tuple<unsigned, Address, Address, Address>;

    static TreeNode<T>& node(T* item) { return item->*member; }
    static Address reach(T* item) { return item != nullptr ? Address{node(item).reach} : 0; }
    static Rank rank(T* item) {
        return {node(item).group, node(item).begin, node(item).end, address_of(item)};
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
        node(item).reach = std::max<Address>({node(item).end, reach(left), reach(right)});
        return item;
    }

    // What comes before `pivot`, and what comes after.
    static std::pair<T*, T*> split(T* tree, T* pivot) {
        if (tree == nullptr) return {};
        if (rank(tree) < rank(pivot)) {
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
        PINMALLOC_ASSERT(tree != item);
        if (tree == nullptr || priority(item) > priority(tree)) {
            const auto [low, high] = split(tree, item);
            return link(item, low, high);
        }
        return descend(tree, item, insert);
    }

    static T* remove(T* tree, T* item) {
        PINMALLOC_ASSERT(tree != nullptr);
        return tree == item ? join(node(item).left, node(item).right) : descend(tree, item, remove);
    }

    static T* descend(T* tree, T* item, T* (*change)(T*, T*)) {
        T* left = node(tree).left;
        T* right = node(tree).right;
        return rank(item) < rank(tree) ? link(tree, change(left, item), right)
                                       : link(tree, left, change(right, item));
    }

    static T* find(T* tree, Range range, auto& accept) {
        for (; reach(tree) > range.begin; tree = node(tree).right) {
            if (T* found = find(node(tree).left, range, accept)) return found;
            if (node(tree).begin >= range.end) break;
            if (node(tree).end > range.begin && accept(*tree)) return tree;
        }
        return nullptr;
    }

    Published<T*> root_;
};

}  // namespace pinmalloc::cache
