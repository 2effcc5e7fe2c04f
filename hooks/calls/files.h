// Releases that name a file or a segment, and no addresses. The record of mappings supplies those.
#pragma once

#include <cstdint>
#include <optional>

#include "dispatch/report_set.h"
#include "hooks/calls/call.h"
#include "hooks/calls/mappings.h"

namespace pinmalloc::hooks {

// Records the files that were mapped past the hooks, once. Returns false if /proc cannot be read.
bool start_tracking_files();

// `path` relative to the folder `descriptor`, or without a path the open file itself.
struct FileName {
    int descriptor;
    const char* path = nullptr;
};

constexpr Extent from_offset(std::uint64_t offset) { return {offset, UINT64_MAX}; }

// The reports of one call. Another thread may map a file, or subscribe, while the call is under
// way: what the call cuts from a file is then reported as it ends, which is in time for a cache.
class Reports : public ReportSet {
  public:
    Reports() {}  // NOLINT(modernize-use-equals-default): leaves the storage untouched
    ~Reports() {
        if (cut_) report_latecomers();
    }

    void add_truncation(FileName file, std::uint64_t length);
    void add_hole(FileName file, Extent extent);
    // MADV_REMOVE punches a hole in the file behind `range`, which its other mappings lose too.
    void add_aliases(Range range);
    // Also forgets the segment.
    void add_segment(Address attached_at);

  private:
    struct Cut {
        FileName file;
        std::uint64_t device;
        std::uint64_t inode;
        Extent extent;
        std::uint64_t generation;  // The mappings up to this one have been reported.
    };

    void add_cut(FileName file, Extent extent, bool truncates);
    void report_cut();
    void report_latecomers();

    std::optional<Cut> cut_;
};

// The size of a System V segment, in whole pages; 0 if there is none.
Bytes segment_size(int identifier);

}  // namespace pinmalloc::hooks
