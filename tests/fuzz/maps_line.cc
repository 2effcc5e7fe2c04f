// A line of /proc/self/maps. Whatever we accept, sscanf must read in the same way.
#include "base/maps_line.h"

#include <sys/sysmacros.h>

#include <cinttypes>
#include <cstdio>
#include <string>

#include "tests/fuzz/fuzz.h"

using namespace pinmalloc;

FUZZ_TARGET {
    const std::optional<Mapping> ours = parse_maps_line(as_text(input));
    if (!ours) return;
    REQUIRE(!ours->range.empty());

    Mapping theirs;
    std::string line(as_text(input));
    // Of the permissions we read only the last, and sscanf would stop at a blank among them.
    const std::size_t permissions = line.find(' ') + 1;
    theirs.shared = line.at(permissions + 3) == 's';
    line.erase(permissions, 4);
    std::uint64_t major = 0;
    std::uint64_t minor = 0;
    const int fields = sscanf(
        line.c_str(), "%" SCNxPTR "-%" SCNxPTR " %" SCNx64 " %" SCNx64 ":%" SCNx64 " %" SCNu64,
        &theirs.range.begin, &theirs.range.end, &theirs.offset, &major, &minor, &theirs.inode);
    REQUIRE(fields == 6 && ours->range == theirs.range && ours->shared == theirs.shared);
    REQUIRE(ours->offset == theirs.offset && ours->inode == theirs.inode);
    REQUIRE(ours->device == makedev(major, minor));
}
