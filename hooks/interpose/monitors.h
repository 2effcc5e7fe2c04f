// Another library may watch memory through a userfaultfd, as libfabric does. The kernel then holds
// each release until that library's thread has read of it, so a release by that very thread would
// never end. Under glibc its small frees release nothing; our heap could pick any of them to give
// back what other threads have freed.
#pragma once

namespace pinmalloc::hooks {

// The code at `caller` has made a userfaultfd. The heap releases nothing on a thread on which that
// object reads from it.
void note_userfaultfd(int descriptor, const void* caller);
bool has_monitors();

}  // namespace pinmalloc::hooks
