// What each call does to pages: written once, for every mechanism.
#pragma once

#include "hooks/calls/call.h"
#include "hooks/calls/files.h"

namespace pinmalloc::hooks {

// Newer than some of the headers that we build with.
inline constexpr int mremap_dontunmap = 4;

// The pages that the kernel takes these arguments to mean; none where it refuses them.
inline Range pages(Address address, Bytes length, Bytes page = page_size()) {
    const Address end = address + align_up(length, page);
    const bool in_user_space = address < end && end <= INTPTR_MAX;
    return address == align_down(address, page) && in_user_space ? Range{address, end} : Range{};
}

// The addresses that a call takes away, and those that it maps something else over.
struct Unmapping {
    Range source;
    Range target;
};
Unmapping unmapping_of(const Call& call);

// Reports what the call is about to release; nothing if the kernel will plainly refuse it.
void report_releases(const Call& call, Unmapping unmapping, Reports& reports);

// Tells the heap of the marks that the call is about to leave.
void note_marks(const Call& call, Unmapping unmapping = {});
// The same for a call that bears on the whole process.
void note_events(const Call& call);
void note_protection(Address address, Bytes length, int protection);

// Whether anybody has used MADV_DONTFORK, as libibverbs does for each registration once an
// ibv_fork_init has taken effect. Nothing else tells: it answers "unneeded" either way.
bool hides_pages_from_children();

}  // namespace pinmalloc::hooks
