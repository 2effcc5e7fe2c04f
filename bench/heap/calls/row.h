// A row of the table of calls: one way to use one call, at one size.
#pragma once

#include <functional>
#include <string>

#include "bench/heap/workloads/workload.h"

namespace bench {

constexpr size_t GiB = 1024 * MiB;

constexpr double no_figure = -1;

struct Row {
    std::string family;
    size_t size;  // What it is the size of depends on the family. 0 if there is none.
    // Sets the scene, and returns nanoseconds_each() of the steps, or no_figure.
    double (*measure)(size_t size);
    // An allocator that lacks this function leaves it to glibc, and has no figure in the row.
    const char* function = "malloc";
};

using Rows = std::vector<Row>;

void add_block_rows(Rows& rows);
void add_process_rows(Rows& rows);

inline void add(Rows& rows, const char* family, double (*measure)(size_t),
                std::initializer_list<size_t> sizes, const char* function = "malloc") {
    for (const size_t size : sizes) rows.push_back({family, size, measure, function});
}

// The CPU time, its children's included, that the process takes for one repeat of `run(repeats)`.
double time_repeats(const std::function<void(size_t)>& run);

// `step` makes `operations` of what the row counts.
template <typename Step>
double nanoseconds_each(Step step, size_t operations = 1) {
    const auto run = [&](size_t repeats) {
        for (; repeats != 0; --repeats) step();
    };
    return time_repeats(run) / static_cast<double>(operations);
}

// Writes to the first byte, as any program would, and keeps the compiler from dropping the block.
inline void* used(void* block) {
    require(block != nullptr, "out of memory");
    *static_cast<volatile char*>(block) = 1;
    return block;
}

// Writes to each page from `begin` on.
inline void* filled(void* block, size_t size, size_t begin = 0) {
    require(block != nullptr, "out of memory");
    for (; begin < size; begin += 4 * KiB) static_cast<volatile char*>(block)[begin] = 1;
    return block;
}

}  // namespace bench
