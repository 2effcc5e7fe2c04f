// The rows that one thread makes alone. Unless a comment says otherwise, a figure is for an
// allocation and its free, and only the block's first byte is written.
#include <malloc.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <new>

#include "bench/heap/calls/row.h"

namespace bench {
namespace {

constexpr size_t page = 4 * KiB;
constexpr std::align_val_t cache_line{64};

template <size_t alignment>
void* by_posix_memalign(size_t size) {
    void* block = nullptr;
    return posix_memalign(&block, alignment, size) == 0 ? block : nullptr;
}

template <auto allocate>
double pair(size_t size) {
    return nanoseconds_each([=] { free(used(allocate(size))); });
}

template <auto allocate_and_free>
double each(size_t size) {
    return nanoseconds_each([=] { allocate_and_free(size); });
}

// Random ones of 16 live blocks are replaced, by blocks of `size` to `spread` times that.
template <auto allocate, size_t spread = 2>
double among_live(size_t size) {
    std::array<void*, 16> live{};
    std::array<std::pair<void**, size_t>, 1024> choices;
    Random random(size);
    for (auto& choice : choices)
        choice = {&live[random.below(live.size())], random.between(size, spread * size)};
    size_t next = 0;
    const auto step = [&] {
        const auto [block, its_size] = choices[next++ % choices.size()];
        free(*block);
        *block = used(allocate(its_size));
    };
    for (size_t i = 0; i < 8 * live.size(); ++i) step();
    return nanoseconds_each(step);
}

enum class Order { oldest_first, newest_first, random };

// Many blocks are allocated, and then all are freed.
template <Order order>
double burst(size_t size) {
    std::vector<void*> blocks(std::min<size_t>(10'000, 32 * MiB / size));
    std::vector<void**> frees;
    frees.reserve(blocks.size());
    for (void*& block : blocks) frees.push_back(&block);
    if (order == Order::newest_first) std::reverse(frees.begin(), frees.end());
    if (order == Order::random) Random(size).shuffle(frees);
    const auto step = [&] {
        for (void*& block : blocks) block = used(malloc(size));
        for (void** block : frees) free(*block);
    };
    return nanoseconds_each(step, blocks.size());
}

// Each page is written, since an allocator may leave the clearing to the page's fault.
void calloc_and_fill(size_t size) { free(filled(calloc(1, size), size)); }

// For each realloc, as a block grows to `size` in 1,024 equal steps and is written.
template <auto reallocate>
double append(size_t size) {
    constexpr size_t steps = 1024;
    const auto grow = [piece = size / steps] {
        char* block = nullptr;
        for (size_t count = 0; count < steps; ++count) {
            block = static_cast<char*>(reallocate(block, count + 1, piece));
            filled(block, (count + 1) * piece, count * piece);
        }
        free(block);
    };
    return nanoseconds_each(grow, steps);
}

void* by_realloc(void* block, size_t count, size_t size) { return realloc(block, count * size); }

// For the whole growth from 16 bytes, with each page written.
void double_up_to(size_t size) {
    void* block = nullptr;
    for (size_t next = 16; next <= size; next *= 2)
        block = filled(realloc(block, next), next, next / 2);
    free(block);
}

void shrink_to_a_third(size_t size) { free(used(realloc(used(malloc(size)), size / 3))); }

// For the one call.
double usable_size(size_t size) {
    void* const block = used(malloc(size));
    const double time = nanoseconds_each(
        [=] { require(malloc_usable_size(block) >= size, "a block is too short"); });
    free(block);
    return time;
}

// For a block that is filled and freed, and the trim that gives it back. Some trims do nothing.
double trim(size_t size) {
    uintptr_t middle = 0;
    const double time = nanoseconds_each([&] {
        void* const block = filled(malloc(size), size);
        middle = reinterpret_cast<uintptr_t>(block) + size / 2;
        free(block);
        malloc_trim(0);
    });
    unsigned char resident = 0;
    syscall(SYS_mincore, middle - middle % getpagesize(), 1, &resident);
    return resident == 0 ? time : no_figure;
}

void add_malloc_rows(Rows& rows) {
    add(rows, "malloc", pair<malloc>,
        {16, 200, 1500, 12 * KiB, 50 * KiB, 400 * KiB, 3 * MiB, 48 * MiB, 1 * GiB});
    add(rows, "live", among_live<malloc>,
        {16, 256, 4 * KiB, 32 * KiB, 128 * KiB, 1 * MiB, 8 * MiB, 64 * MiB});
    add(rows, "burst-fifo", burst<Order::oldest_first>, {48, 3 * KiB});
    add(rows, "burst-lifo", burst<Order::newest_first>, {48});
    add(rows, "burst-random", burst<Order::random>, {48, 700, 100 * KiB});
    add(rows, "free-null", each<[](size_t) { free(nullptr); }>, {0});
    add(rows, "calloc", each<calloc_and_fill>, {24, 1000, 40 * KiB, 1 * MiB, 40 * MiB});
    add(rows, "calloc-sparse", pair<[](size_t size) { return calloc(1, size); }>, {1 * GiB});
    add(rows, "realloc-append", append<by_realloc>, {4 * KiB, 64 * KiB, 8 * MiB});
    add(rows, "reallocarray", append<reallocarray>, {16 * KiB});
    add(rows, "realloc-double", each<double_up_to>, {4 * KiB, 1 * MiB, 64 * MiB});
    add(rows, "realloc-shrink", each<shrink_to_a_third>, {900, 600 * KiB});
    add(rows, "usable-size", usable_size, {100, 1 * MiB}, "malloc_usable_size");
    add(rows, "trim", trim, {1 * MiB}, "malloc_trim");
}

void add_aligned_rows(Rows& rows) {
    add(rows, "posix_memalign-64", pair<by_posix_memalign<64>>, {200, 20 * KiB});
    add(rows, "posix_memalign-page", among_live<by_posix_memalign<page>, 4>,
        {4 * KiB, 64 * KiB, 2 * MiB});
    add(rows, "aligned_alloc-256", pair<[](size_t size) { return aligned_alloc(256, size); }>,
        {768});
    add(rows, "memalign-2M", pair<[](size_t size) { return memalign(2 * MiB, size); }>, {6 * MiB});
    add(rows, "valloc", pair<valloc>, {10'000}, "valloc");
    add(rows, "pvalloc", pair<pvalloc>, {10'000}, "pvalloc");
}

void new_delete(size_t size) { operator delete(used(operator new(size))); }
void new_sized_delete(size_t size) { operator delete(used(operator new(size)), size); }
void new_array(size_t size) { operator delete[](used(operator new[](size))); }
void new_nothrow(size_t size) { operator delete(used(operator new(size, std::nothrow))); }
void new_aligned(size_t size) {
    operator delete(used(operator new(size, cache_line)), size, cache_line);
}

}  // namespace

void add_block_rows(Rows& rows) {
    add_malloc_rows(rows);
    add_aligned_rows(rows);
    add(rows, "new", each<new_delete>, {40});
    add(rows, "new-sized", each<new_sized_delete>, {40, 5000, 300 * KiB});
    add(rows, "new-array", each<new_array>, {400});
    add(rows, "new-nothrow", each<new_nothrow>, {40});
    add(rows, "new-aligned", each<new_aligned>, {192});
}

}  // namespace bench
