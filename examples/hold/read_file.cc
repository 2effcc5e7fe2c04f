// Copies a file to standard output, reading it through io_uring's fixed buffers. Each piece gets a
// new vector, and the cache pins its memory only the first time that malloc hands it out.
//
//   c++ read_file.cc $(pkg-config --cflags --libs pinmalloc-cache liburing)
#include <fcntl.h>
#include <liburing.h>

#include <cstdio>
#include <memory>
#include <pinmalloc/hold.hpp>
#include <system_error>
#include <vector>

namespace {

constexpr std::size_t piece_size = 256 << 10;

// For liburing's results, which are negative errno values.
int checked(int result, const char* what) {
    if (result < 0) throw std::system_error(-result, std::generic_category(), what);
    return result;
}

std::vector<char> read_piece(io_uring& ring, pinmalloc_cache* cache, int file, off_t offset) {
    std::vector<char> piece(piece_size);
    // Put back on every way out of this function, an exception too.
    const pinmalloc::Hold hold(cache, piece.data(), piece.size(), PINMALLOC_ACCESS_LOCAL_WRITE);

    io_uring_prep_read_fixed(io_uring_get_sqe(&ring), file, piece.data(), piece.size(), offset,
                             hold.key().index);
    checked(io_uring_submit(&ring), "io_uring_submit");
    io_uring_cqe* completion = nullptr;
    int waited = -EINTR;
    while (waited == -EINTR) waited = io_uring_wait_cqe(&ring, &completion);
    checked(waited, "io_uring_wait_cqe");
    const int length = completion->res;
    io_uring_cqe_seen(&ring, completion);

    piece.resize(checked(length, "read"));
    return piece;
}

void copy_out(const char* path) {
    const int file = open(path, O_RDONLY);
    if (file < 0) checked(-errno, path);
    io_uring ring{};
    checked(io_uring_queue_init(1, &ring, 0), "io_uring_queue_init");
    const std::unique_ptr<pinmalloc_cache, int (*)(pinmalloc_cache*)> cache(
        pinmalloc_cache_create_uring(&ring, nullptr), pinmalloc_cache_destroy);
    if (!cache) checked(-errno, pinmalloc_last_error());

    for (off_t offset = 0;;) {
        const std::vector<char> piece = read_piece(ring, cache.get(), file, offset);
        if (piece.empty()) break;
        if (fwrite(piece.data(), piece.size(), 1, stdout) != 1) checked(-errno, "write");
        offset += static_cast<off_t>(piece.size());
    }
    if (fflush(stdout) != 0) checked(-errno, "write");
    fprintf(stderr, "%zu hits, %zu misses\n",
            pinmalloc_cache_counter(cache.get(), PINMALLOC_CACHE_HITS),
            pinmalloc_cache_counter(cache.get(), PINMALLOC_CACHE_MISSES));
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 2) {
        fputs("Usage: read_file FILE\n", stderr);
        return 2;
    }
    try {
        copy_out(argv[1]);
    } catch (const std::system_error& error) {
        fprintf(stderr, "read_file: %s\n", error.what());
        return 1;
    }
}
