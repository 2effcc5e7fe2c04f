#pragma once

#include <sys/sysmacros.h>

#include "base/maps_file.h"

namespace pinmalloc {

// As for_each_mapping(), for those that overlap `range`. Only their range, device and inode are
// sure to be set. From Linux 6.11, PROCMAP_QUERY finds them without listing all the others.
template <typename Visit>
bool for_each_mapping_in(Range range, Visit visit) {
    constexpr unsigned long procmap_query = 0xc0686611;
    constexpr std::uint64_t covering_or_next = 0x10;
    struct {
        std::uint64_t size, flags, address, begin, end, rights, page_size, offset, inode;
        std::uint32_t major, minor;
    } query{};
    query.size = sizeof query;
    query.flags = covering_or_next;
    const long file = kernel(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    long result = 0;
    for (; !range.empty(); range.begin = query.end) {
        query.address = range.begin;
        result = kernel(SYS_ioctl, file, procmap_query, &query);
        if (result != 0 || query.begin >= range.end) break;
        visit(Mapping{.range = {query.begin, query.end},
                      .device = makedev(query.major, query.minor),
                      .inode = query.inode});
    }
    kernel(SYS_close, file);
    const auto visit_if_inside = [&](const Mapping& each) {
        if (each.range.overlaps(range)) visit(each);
    };
    return result == 0 || result == -ENOENT || for_each_mapping(visit_if_inside, range.end);
}

}  // namespace pinmalloc
