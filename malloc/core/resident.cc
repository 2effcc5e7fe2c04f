#include "malloc/core/resident.h"

#include <span>

#include "base/kernel_file.h"
#include "malloc/pages/process_heap.h"

namespace pinmalloc::heap {
namespace {

// Pinning would replace a page that is shared: the kernel's page of zeros, or one from before a
// fork.
constexpr std::uint64_t present_and_exclusive = std::uint64_t{1} << 63 | std::uint64_t{1} << 56;

enum class From { begin, end };

// The length of the run of such pages at one end of `range`.
Bytes resident_run(const KernelFile& pagemap, Range range, From from) {
    const Bytes page = page_size();
    std::array<std::uint64_t, 256> buffer;
    Bytes run = 0;
    // Most runs end at once, so the first reads are short.
    for (std::size_t most = 16; run < range.size(); most = std::min(4 * most, buffer.size())) {
        const auto entries = std::span(buffer).first(std::min(most, (range.size() - run) / page));
        const Address first =
            from == From::begin ? range.begin + run : range.end - run - entries.size() * page;
        if (pagemap.read(entries.data(), entries.size_bytes(), first / page * sizeof buffer[0]) !=
            static_cast<long>(entries.size_bytes())) {
            break;
        }
        for (std::size_t seen = 0; seen < entries.size(); ++seen, run += page) {
            const std::size_t at = from == From::begin ? seen : entries.size() - 1 - seen;
            if ((entries[at] & present_and_exclusive) != present_and_exclusive ||
                page_map.flags(first + at * page) != PageMap::mapped_flag) {
                return run;
            }
        }
    }
    return run;
}

}  // namespace

Range resident_around(Range pages, Range window) {
    PINMALLOC_ASSERT(window.contains(pages));
    if (window == pages) return pages;
    const KernelFile pagemap("/proc/thread-self/pagemap");
    const Range resident{
        pages.begin - resident_run(pagemap, {window.begin, pages.begin}, From::end),
        pages.end + resident_run(pagemap, {pages.end, window.end}, From::begin)};
    if (resident.end != window.end && pagemap.is_open())
        process_heap.note_shortfall(Pages::to_hold(window.end - pages.end));
    return resident;
}

}  // namespace pinmalloc::heap
