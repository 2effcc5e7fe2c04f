// What is mapped where, as the hooks have seen it made. It says which memory is watched, and where
// a file is mapped, with no lock and without reading /proc.
#pragma once

#include <cstdint>

#include "base/units.h"

namespace pinmalloc::hooks {

enum class Kind : Address {
    unknown = 0,    // Nothing, the heap, the main stack, or what was mapped past the hooks.
    anonymous = 2,  // Private and anonymous.
    reserved = 4,   // The same, but never accessible. GPUs' drivers put device memory there.
    foreign = 6,    // Not watched, even if it lies in the heap.
    object = 8,     // The data of a loaded object.
    stack = 10,     // That of a thread whose end will be reported.
    file = 12,      // Also a segment, or shared anonymous memory.
};

// Bytes of a file.
using Extent = Range;

struct FileMapping {
    enum Trait : std::uint64_t { shared = 1, segment = 2 };

    std::uint64_t device = 0;
    std::uint64_t inode = 0;  // A segment's is its identifier.
    Address origin = 0;       // Where the file's first byte would be. It may have wrapped around.
    Range range;
    std::uint64_t traits = 0;

    bool is(Trait trait) const { return (traits & trait) != 0; }
    bool same_file(const FileMapping& other) const {
        return inode == other.inode && device == other.device && is(segment) == other.is(segment);
    }
    Extent extent_of(Range part) const { return Extent::at(part.begin - origin, part.size()); }
};

// Each returns whether it has overwritten a file's mapping or a foreign one.
bool record(Range range, Kind kind);
bool record(const FileMapping& mapping);

// Adds the files that /proc lists within `range`. Returns false if it cannot be read.
bool record_files_from_proc(Range range);

// For a process whose libc is patched: the heap below the break, as it stands.
void record_break_from_proc();

// Before `range` gets some right of access.
void record_access(Range range);

// A callable that lives for as long as the call to which it is passed.
template <typename... Arguments>
class Visitor {
  public:
    template <typename Visit>
    Visitor(const Visit& visit)  // NOLINT(google-explicit-constructor): made from a lambda
        : visit_(&visit), call_([](const void* self, Arguments... arguments) {
              (*static_cast<const Visit*>(self))(arguments...);
          }) {}
    void operator()(Arguments... arguments) const { call_(visit_, arguments...); }

  private:
    const void* visit_;
    void (*call_)(const void*, Arguments...);
};

// Visits each run of one kind in `range`. Only a file's comes with a mapping, whose range is the
// run.
void for_each_recorded(Range range, Visitor<Range, Kind, const FileMapping&> visit);

// Grows whenever a file with this inode number is mapped, and with some others.
std::uint64_t generation_of(std::uint64_t inode);

// Visits the pieces of `extent` that are mapped, of the files with this inode number. It leaves out
// the mappings that were there at the generation `since`.
void for_each_mapping_of(std::uint64_t inode, Extent extent, std::uint64_t since,
                         Visitor<const FileMapping&> visit);

// Whether every way in which the pages of `range` can go is reported. The answer holds until the
// next report that overlaps them.
bool is_watched(Range range);

// In a forked child, where libc frees the other threads' stacks unseen.
void forget_stacks();

}  // namespace pinmalloc::hooks
