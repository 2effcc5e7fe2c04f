// A block that a random program uses in some manner, and whose contents it checks.
#pragma once

#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/units.h"

namespace test {

using namespace pinmalloc;

inline void require(bool condition, const char* complaint) {
    if (condition) return;
    fprintf(stderr, "%s\n", complaint);
    _exit(1);
}

enum class Source { malloc, calloc, aligned };
enum class Use { full, zeros, half, head, scattered, none };
enum class Mark { none, huge, lazily_freed, discarded, random, read_only, locked };

struct Manner {
    Source source = Source::malloc;
    Use use = Use::full;
    Mark mark = Mark::none;
};

class Block {
  public:
    Block() = default;
    Block(Bytes size, Manner manner)
        : size_(size), manner_(manner), stamp_(manner.use == Use::zeros ? 0 : size % 127 + 1) {
        bytes_ = static_cast<char*>(manner.source == Source::calloc    ? calloc(1, size)
                                    : manner.source == Source::aligned ? valloc(size)
                                                                       : malloc(size));
        require(bytes_ != nullptr, "an allocation failed");
        if (manner.mark == Mark::huge && manner.use == Use::full) advise(MADV_HUGEPAGE);
        if (manner.mark == Mark::random) advise(MADV_RANDOM);
    }
    Block(Block&& other) noexcept { *this = std::move(other); }
    Block& operator=(Block&& other) noexcept {
        std::swap(bytes_, other.bytes_);
        std::swap(size_, other.size_);
        std::swap(filled_, other.filled_);
        std::swap(manner_, other.manner_);
        std::swap(stamp_, other.stamp_);
        return *this;
    }
    ~Block() {
        if (bytes_ == nullptr) return;
        check();
        mark_before_free();
        free(bytes_);
    }

    Bytes size() const { return size_; }

    // Writes what it has not written yet.
    void fill() {
        const Bytes begin = std::exchange(filled_, std::max(filled_, used()));
        if (begin == 0 && manner_.source == Source::calloc) expect(0, "calloc gave old data");
        if (manner_.use != Use::scattered) {
            memset(bytes_ + begin, stamp_, filled_ - begin);
            return;
        }
        for (Bytes at = align_up(begin, stride()); at < filled_; at += stride())
            bytes_[at] = stamp_;
    }

    void resize(Bytes size) {
        bytes_ = static_cast<char*>(realloc(bytes_, size));
        require(bytes_ != nullptr, "a realloc failed");
        manner_.source = Source::malloc;
        size_ = size;
        filled_ = std::min(filled_, size);
    }

    void check() const { expect(stamp_, "a block has lost its contents"); }

  private:
    Bytes used() const {
        switch (manner_.use) {
            case Use::half: return size_ / 2;
            case Use::head: return size_ / 64 + 1;
            case Use::none: return 0;
            default: return size_;
        }
    }
    Bytes stride() const { return manner_.use == Use::scattered ? 256_KiB : 4_KiB; }

    void expect(char value, const char* complaint) const {
        for (Bytes at = 0; at < filled_; at += stride()) require(bytes_[at] == value, complaint);
    }

    Range pages() const {
        return Range{align_up(address_of(bytes_), page_size()),
                     align_down(address_of(bytes_) + size_, page_size())};
    }
    void advise(int advice) const {
        if (!pages().empty()) madvise(pages().pointer(), pages().size(), advice);
    }

    // glibc's next owner would inherit a protection or a lock, so the program takes those off.
    void mark_before_free() const {
        if (manner_.mark == Mark::lazily_freed) advise(MADV_FREE);
        if (manner_.mark == Mark::discarded) advise(MADV_DONTNEED);
        if (pages().empty()) return;
        void* page = pages().pointer();
        if (manner_.mark == Mark::read_only && mprotect(page, page_size(), PROT_READ) == 0)
            require(mprotect(page, page_size(), PROT_READ | PROT_WRITE) == 0, "mprotect failed");
        if (manner_.mark == Mark::locked && mlock(page, page_size()) == 0)
            munlock(page, page_size());
    }

    char* bytes_ = nullptr;
    Bytes size_ = 0;
    Bytes filled_ = 0;
    Manner manner_;
    char stamp_ = 0;
};

}  // namespace test
