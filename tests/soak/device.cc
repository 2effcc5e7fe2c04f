#include "tests/soak/device.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace soak {
namespace {

// All threads' transfers together must fit an ordinary user's 8 MiB of lockable memory.
constexpr Bytes longest_transfer = 512_KiB;

// Often from the start, so that requests meet the registrations of earlier ones.
Memory choose_part(Memory memory, Dice& dice) {
    const Memory rest = memory.subspan(dice.one_in(2) ? 0 : dice.below(memory.size()));
    const Bytes most = std::min(rest.size(), longest_transfer);
    return rest.first(dice.one_in(2) ? most : 1 + dice.below(most));
}

}  // namespace

const char* Device::why_unavailable() {
    io_uring ring{};
    if (io_uring_queue_init(1, &ring, 0) != 0) return "io_uring is not available";
    const int result = io_uring_register_buffers_sparse(&ring, 1);
    io_uring_queue_exit(&ring);
    return result == 0 ? nullptr : "io_uring has no sparse buffer table";
}

Device::Device(pinmalloc_cache_limits limits) {
    MUST(io_uring_queue_init(1, &ring_, 0) == 0);
    MUST(pipe(pipe_.data()) == 0);
    chunk_ = std::min<Bytes>(fcntl(pipe_[0], F_GETPIPE_SZ), arrived_.size());
    cache_ = pinmalloc_cache_create_uring(&ring_, &limits);
    if (cache_ == nullptr) give_up("no cache: %s", pinmalloc_last_error());
    MUST(counter(PINMALLOC_CACHE_CACHING) == 1);
}

Device::~Device() {
    pinmalloc_cache_flush(cache_);
    if (pinned_bytes() != 0) give_up("%zu bytes stay pinned after a flush", pinned_bytes());
    if (pinmalloc_cache_destroy(cache_) != 0) give_up("destroy: %s", pinmalloc_last_error());
    io_uring_queue_exit(&ring_);
    for (const int end : pipe_) close(end);
}

// Each buffer is a line like `3: 0x7f9246f40000/8192`, and no other line has a slash.
Bytes Device::pinned_bytes() const {
    std::array<char, 256_KiB> text;
    snprintf(text.data(), text.size(), "/proc/self/fdinfo/%d", ring_.ring_fd);
    const int file = open(text.data(), O_RDONLY);
    const ssize_t length = read(file, text.data(), text.size() - 1);
    MUST(length > 0 && close(file) == 0);
    text[length] = '\0';
    Bytes total = 0;
    for (char* rest = text.data(); (rest = strchr(rest, '/')) != nullptr;) {
        total += strtoul(rest + 1, &rest, 10);
    }
    return total;
}

void Device::round_trip(Memory memory, Pattern contents, const char* what, Dice& dice) {
    const Memory part = choose_part(memory, dice);
    const unsigned access =
        PINMALLOC_ACCESS_LOCAL_WRITE | (dice.one_in(50) ? PINMALLOC_ACCESS_PRIVATE : 0);
    pinmalloc_registration registration;
    if (pinmalloc_cache_acquire(cache_, part.data(), part.size(), access, &registration) != 0) {
        if (errno != ENOMEM && errno != ENOBUFS) give_up("acquire: %s", pinmalloc_last_error());
        ++refusals;
        return;
    }
    round_trip(part, registration.key.index, contents.from(part.data() - memory.data()), what,
               dice);
    MUST(pinmalloc_cache_put(&registration) == 0);
}

void Device::round_trip(const pinmalloc_pool* pool, Memory block, Pattern contents, Dice& dice) {
    pinmalloc_key key;
    if (pinmalloc_pool_key(pool, &block[dice.below(block.size())], &key) != 0)
        give_up("no key: %s", pinmalloc_last_error());
    round_trip(block, key.index, contents, "a pool's block", dice);
}

void Device::round_trip(Memory part, int slot, Pattern contents, const char* what, Dice& dice) {
    const auto stale = [&](const char* direction) {
        give_up("stale transfer %s %s: %zu bytes at %p", direction, what, part.size(),
                static_cast<void*>(part.data()));
    };
    const Pattern fresh(dice);
    fresh.fill(part);
    if (!sends(part, slot, fresh)) stale("from");
    receive(part, slot, contents);
    if (!contents.is_in(part)) stale("to");
    transfers += 2;
    transferred_bytes += 2 * part.size();
}

bool Device::sends(Memory memory, int slot, Pattern expected) {
    for (Bytes done = 0; done < memory.size(); done += chunk_) {
        const Bytes size = std::min(chunk_, memory.size() - done);
        const std::lock_guard locked(mutex_);
        submit(IORING_OP_WRITE_FIXED, pipe_[1], memory.subspan(done, size), slot);
        MUST(read(pipe_[0], arrived_.data(), size) == static_cast<ssize_t>(size));
        if (!expected.from(done).is_in({arrived_.data(), size})) return false;
    }
    return true;
}

void Device::receive(Memory memory, int slot, Pattern contents) {
    for (Bytes done = 0; done < memory.size(); done += chunk_) {
        const Bytes size = std::min(chunk_, memory.size() - done);
        const std::lock_guard locked(mutex_);
        MUST(write(pipe_[1], contents.from(done).data(), size) == static_cast<ssize_t>(size));
        submit(IORING_OP_READ_FIXED, pipe_[0], memory.subspan(done, size), slot);
    }
}

void Device::submit(int operation, int file, Memory memory, int slot) {
    io_uring_sqe* request = io_uring_get_sqe(&ring_);
    io_uring_prep_rw(operation, request, file, memory.data(), memory.size(), 0);
    request->buf_index = slot;
    MUST(io_uring_submit(&ring_) == 1);
    io_uring_cqe* completion = nullptr;
    int result = -EINTR;
    while (result == -EINTR) result = io_uring_wait_cqe(&ring_, &completion);
    MUST(result == 0);
    if (completion->res != static_cast<int>(memory.size())) {
        give_up("a transfer of %zu bytes through slot %d gave %d", memory.size(), slot,
                completion->res);
    }
    io_uring_cqe_seen(&ring_, completion);
}

}  // namespace soak
