#include "tests/soak/buffer.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include "base/raw_syscall.h"

using pinmalloc::kernel;
using pinmalloc::page_size;

namespace soak {
namespace {

Bytes choose_size(Buffer::Kind kind, Dice& dice) {
    if (kind != Buffer::Kind::block) return dice.size(6) * page_size();
    return dice.one_in(200) ? 2_MiB + dice.size(6) * 1_MiB : dice.size(21);
}

char* map(void* where, Bytes size, int flags, int file = -1) {
    void* start = mmap(where, size, PROT_READ | PROT_WRITE, flags, file, 0);
    MUST(start != MAP_FAILED);
    return static_cast<char*>(start);
}

// Whether the caches hear of inline system calls on any mapping.
bool has_second_net() {
    static const char* const setting = getenv("PINMALLOC_CACHE_USERFAULTFD");
    static const bool has = (setting == nullptr || strcmp(setting, "off") != 0) &&
                            close(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC))) == 0;
    return has;
}

bool is_zero(Memory memory) {
    return memory[0] == 0 && memcmp(memory.data(), memory.data() + 1, memory.size() - 1) == 0;
}

}  // namespace

void Buffer::renew(Kind kind, Dice& dice) {
    drop();
    kind_ = kind;
    size_ = choose_size(kind, dice);
    switch (kind) {
        case Kind::block: allocate(dice); break;
        case Kind::mapping: start_ = map(nullptr, size_, MAP_PRIVATE | MAP_ANONYMOUS); break;
        case Kind::unseen:
            start_ = pinmalloc::from_word<char*>(kernel(SYS_mmap, 0, size_, PROT_READ | PROT_WRITE,
                                                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
            break;
        case Kind::file:
            file_ = memfd_create("soak", 0);
            MUST(ftruncate(file_, size_) == 0);
            start_ = map(nullptr, size_, MAP_SHARED, file_);
    }
    refill(dice);
}

void Buffer::allocate(Dice& dice) {
    const bool zeroed = dice.one_in(8);
    const Bytes alignment = dice.one_in(8) && !zeroed ? Bytes{16} << dice.below(18) : 0;
    start_ = static_cast<char*>(zeroed           ? calloc(1, size_)
                                : alignment != 0 ? aligned_alloc(alignment, size_)
                                                 : malloc(size_));
    MUST(start_ != nullptr);
    MUST(!zeroed || is_zero(used()));
    MUST(alignment == 0 || pinmalloc::address_of(start_) % alignment == 0);
}

void Buffer::resize(Dice& dice) {
    if (start_ == nullptr || kind_ == Kind::unseen) return;
    const Bytes old_size = std::exchange(size_, choose_size(kind_, dice));
    if (kind_ == Kind::file) MUST(ftruncate(file_, size_) == 0);
    void* moved = kind_ == Kind::block ? realloc(start_, size_)
                                       : mremap(start_, old_size, size_, MREMAP_MAYMOVE);
    if (moved == nullptr || moved == MAP_FAILED) {
        give_up("cannot resize %s to %zu bytes: %s", name(), size_, strerror(errno));
    }
    start_ = static_cast<char*>(moved);
    check(old_size);
    refill(dice);
}

void Buffer::replace_pages(Dice& dice) {
    if (start_ == nullptr || kind_ == Kind::block) return;
    check(size_);
    const Bytes offset = dice.below(size_ / page_size()) * page_size();
    const Bytes length = (1 + dice.below((size_ - offset) / page_size())) * page_size();
    char* const part = start_ + offset;
    if (kind_ == Kind::unseen || (kind_ == Kind::mapping && has_second_net() && dice.one_in(3))) {
        MUST(kernel(SYS_madvise, part, length, MADV_DONTNEED) == 0);
    } else if (kind_ == Kind::file) {
        switch (dice.below(4)) {
            case 0: MUST(ftruncate(file_, offset) == 0 && ftruncate(file_, size_) == 0); break;
            case 1: MUST(madvise(part, length, MADV_REMOVE) == 0); break;
            // As by another process.
            case 2:
                MUST(kernel(SYS_ftruncate, file_, offset) == 0 && ftruncate(file_, size_) == 0);
                break;
            default:
                MUST(fallocate(file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, length) ==
                     0);
        }
    } else {
        switch (dice.below(3)) {
            case 0: MUST(madvise(part, length, MADV_DONTNEED) == 0); break;
            case 1: MUST(syscall(SYS_madvise, part, length, MADV_DONTNEED) == 0); break;
            // All of it, since mremap refuses a range that has become several mappings.
            default: map(start_, size_, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED);
        }
    }
    refill(dice);
}

void Buffer::transfer(Device& device, Dice& dice) {
    if (start_ != nullptr) device.round_trip(used(), contents_, name(), dice);
}

void Buffer::drop() {
    if (start_ == nullptr) return;
    check(size_);
    if (kind_ == Kind::block) {
        free(start_);
    } else if (kind_ == Kind::unseen) {
        MUST(kernel(SYS_munmap, start_, size_) == 0);
    } else {
        MUST(munmap(start_, size_) == 0);
    }
    start_ = nullptr;
    if (file_ >= 0) close(std::exchange(file_, -1));
}

const char* Buffer::name() const {
    return std::array{"a block", "a mapping", "a mapped file",
                      "an unseen mapping"}[static_cast<int>(kind_)];
}

void Buffer::refill(Dice& dice) {
    contents_ = Pattern(dice);
    contents_.fill(used());
}

void Buffer::check(Bytes size) const {
    if (contents_.is_in(used().first(std::min(size, used().size())))) return;
    give_up("%s of %zu bytes at %p has lost its contents", name(), size_,
            static_cast<void*>(start_));
}

}  // namespace soak
