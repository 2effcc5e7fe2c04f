// A pool as a std::pmr::memory_resource. Header only, for C++17 and later.
#ifndef PINMALLOC_POOL_HPP
#define PINMALLOC_POOL_HPP

#include <pinmalloc/pool.h>

#include <cerrno>
#include <cstddef>
#include <memory_resource>
#include <new>
#include <system_error>

namespace pinmalloc {

// It does not own the pool, which must outlive it and its blocks. Two are equal if their pools are.
class PoolResource : public std::pmr::memory_resource {
  public:
    explicit PoolResource(pinmalloc_pool* pool) noexcept : pool_(pool) {}

    pinmalloc_pool* pool() const noexcept { return pool_; }

    // For any byte of a block. Throws std::system_error on failure.
    pinmalloc_key key(const void* address) const {
        pinmalloc_key found{};
        if (pinmalloc_pool_key(pool_, address, &found) == 0) return found;
        const int error = errno;
        throw std::system_error(error, std::generic_category(), pinmalloc_last_error());
    }

  private:
    // After std::bad_alloc, pinmalloc_last_error() has the cause.
    void* do_allocate(std::size_t size, std::size_t alignment) override {
        void* block = pinmalloc_pool_allocate(pool_, size, alignment);
        if (block == nullptr) throw std::bad_alloc();
        return block;
    }

    void do_deallocate(void* block, std::size_t /*size*/, std::size_t /*alignment*/) override {
        pinmalloc_pool_free(pool_, block);
    }

    bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override {
#ifdef __cpp_rtti
        const auto* alike = dynamic_cast<const PoolResource*>(&other);
        return alike != nullptr && alike->pool_ == pool_;
#else
        return this == &other;
#endif
    }

    pinmalloc_pool* pool_;
};

}  // namespace pinmalloc

#endif
