// Keeps the record of mappings in step with a call that changes the address space.
#pragma once

#include <sys/mman.h>

#include "hooks/calls/effects.h"
#include "hooks/calls/mappings.h"

namespace pinmalloc::hooks {

constexpr Kind anonymous_kind(int protection) {
    return protection != PROT_NONE ? Kind::anonymous : Kind::reserved;
}

// The rare way out, where a call does not tell what it has left in `range`.
void ask_proc(Range range);

// For addresses that the kernel has just given out. What the record still has there went unseen.
void report_missed_unmapping(Range fresh);

// What goes is forgotten before the call, and what comes is recorded after it. In between the
// kernel may give the addresses to another thread, whose entries must not be overwritten.
class MapChange : Immovable {
  public:
    MapChange(const Call& call, Unmapping unmapping);
    void finish(long result);

  private:
    void look_at_source(Range source);
    void record_source_at(Range range, Address moved_by);

    const Call& call_;
    Unmapping unmapping_;
    bool held_files_ = false;
    Address old_break_ = 0;
    // What an mremap or remap_file_pages starts from; `unknown` if that is of several kinds.
    Kind source_kind_ = Kind::unknown;
    FileMapping source_file_;
};

}  // namespace pinmalloc::hooks
