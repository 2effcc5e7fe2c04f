#pragma once

#include "base/assert.h"

namespace pinmalloc {

template <typename T>
struct Links {
    T* previous = nullptr;
    T* next = nullptr;
};

// An intrusive doubly linked list. All zeros is an empty one, so it needs no constructor to run.
template <typename T, Links<T> T::*links = &T::links>
class List {
  public:
    class Iterator {
      public:
        explicit Iterator(T* item) : item_(item) {}
        T* operator*() const { return item_; }
        void operator++() { item_ = (item_->*links).next; }
        bool operator==(const Iterator&) const = default;

      private:
        T* item_;
    };

    Iterator begin() const { return Iterator(first_); }
    Iterator end() const { return Iterator(nullptr); }
    bool empty() const { return first_ == nullptr; }
    T* front() const { return first_; }
    T* back() const { return last_; }

    void push_front(T* item) { insert(item, nullptr, first_); }
    void push_back(T* item) { insert(item, last_, nullptr); }

    void remove(T* item) {
        const auto [previous, next] = item->*links;
        PINMALLOC_ASSERT(link_after(previous) == item && link_before(next) == item);
        link_after(previous) = next;
        link_before(next) = previous;
    }

    T* pop_front() {
        T* item = first_;
        if (item != nullptr) remove(item);
        return item;
    }

  private:
    T*& link_after(T* item) { return item != nullptr ? (item->*links).next : first_; }
    T*& link_before(T* item) { return item != nullptr ? (item->*links).previous : last_; }

    void insert(T* item, T* previous, T* next) {
        PINMALLOC_ASSERT(item != first_ && item != last_);
        item->*links = {previous, next};
        link_after(previous) = item;
        link_before(next) = item;
    }

    T* first_ = nullptr;
    T* last_ = nullptr;
};

}  // namespace pinmalloc
