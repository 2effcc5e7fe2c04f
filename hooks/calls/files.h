// Releases that name a file or a segment, and no addresses. /proc says where those are mapped; a
// filter of the files that may be mapped keeps it off the path of all other files.
#pragma once

#include <cstdint>

#include "hooks/calls/call.h"
#include "report/report_set.h"

namespace pinmalloc::hooks {

// Newer than some of the headers that we build with.
inline constexpr int mremap_dontunmap = 4;

// Fills the filter, and keeps it up to date from now on. Returns false if /proc cannot be read;
// then a release reports every address at which a hook has seen a file mapped.
bool start_tracking_files();

// Called after each call that may have mapped a file, handler or not.
void note_mapping(const Call& call, long result);

// `path` relative to the folder `descriptor`, or without a path the open file itself.
struct FileName {
    int descriptor;
    const char* path = nullptr;
};

// Bytes of a file.
using Extent = Range;
constexpr Extent from_offset(std::uint64_t offset) { return {offset, UINT64_MAX}; }

void report_truncation(FileName file, std::uint64_t length, ReportSet& reports);
void report_hole(FileName file, Extent extent, ReportSet& reports);

// MADV_REMOVE punches a hole in the file behind `range`, which its other mappings lose too.
void report_aliases(Range range, ReportSet& reports);

void report_segment(Address attached_at, ReportSet& reports);

// The size of a System V segment, in whole pages; 0 if there is none.
Bytes segment_size(int identifier);

}  // namespace pinmalloc::hooks
