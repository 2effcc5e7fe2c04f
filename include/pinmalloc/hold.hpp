// A hold on a registration that puts itself back. Header only, for C++11 and later.
#ifndef PINMALLOC_HOLD_HPP
#define PINMALLOC_HOLD_HPP

#include <pinmalloc/cache.h>

#include <cerrno>
#include <cstddef>
#include <new>
#include <system_error>
#include <utility>

namespace pinmalloc {

// It can be moved, to another thread too, but not copied. It must outlive the transfer, and go
// before its cache does.
class Hold {
  public:
    Hold() noexcept = default;

    // Empty on failure, with errno and pinmalloc_last_error() set as by pinmalloc_cache_acquire().
    Hold(std::nothrow_t, pinmalloc_cache* cache, const void* address, std::size_t length,
         unsigned access = 0) noexcept {
        held_ = pinmalloc_cache_acquire(cache, address, length, access, &registration_) == 0;
    }

#ifdef __cpp_exceptions
    // Throws std::system_error on failure.
    Hold(pinmalloc_cache* cache, const void* address, std::size_t length, unsigned access = 0)
        : Hold(std::nothrow, cache, address, length, access) {
        if (held_) return;
        const int error = errno;
        throw std::system_error(error, std::generic_category(), pinmalloc_last_error());
    }
#endif

    Hold(Hold&& other) noexcept { swap(other); }
    Hold& operator=(Hold&& other) noexcept {
        Hold(std::move(other)).swap(*this);
        return *this;
    }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() { reset(); }

    // Puts it back now, and leaves this empty.
    void reset() noexcept {
        if (held_) pinmalloc_cache_put(&registration_);
        held_ = false;
        registration_ = pinmalloc_registration();
    }

    void swap(Hold& other) noexcept {
        std::swap(registration_, other.registration_);
        std::swap(held_, other.held_);
    }

    explicit operator bool() const noexcept { return held_; }
    pinmalloc_key key() const noexcept { return registration_.key; }

    // The registered range, which contains the one that was asked for.
    void* address() const noexcept { return registration_.address; }
    std::size_t length() const noexcept { return registration_.length; }

  private:
    pinmalloc_registration registration_{};
    bool held_ = false;
};

}  // namespace pinmalloc

#endif
