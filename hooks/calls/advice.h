// What each advice of madvise does to pinned pages.
#pragma once

#include <sys/mman.h>

#include <optional>

#include "dispatch/marks.h"

namespace pinmalloc::hooks {

// Newer than some of the headers that we build with.
inline constexpr int madv_dontneed_locked = 24;
inline constexpr int madv_soft_offline = 101;
inline constexpr int madv_guard_install = 102;

// Paging out, merging and collapsing all spare a pinned page.
constexpr bool discards(int advice) {
    return advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE ||
           advice == madv_dontneed_locked || advice == madv_guard_install ||
           advice == MADV_HWPOISON || advice == madv_soft_offline;
}

// Any advice that is not known to end with the call, or to restore the default, leaves a mark.
constexpr std::optional<Mark> mark_of(int advice) {
    enum Newer : int {
        cold = 20,
        page_out,
        populate_read,
        populate_write,
        collapse = 25,
        guard_remove = 103
    };
    switch (advice) {
        case MADV_NORMAL:
        case MADV_WILLNEED:
        case MADV_DONTNEED:
        case MADV_REMOVE:
        case MADV_DOFORK:
        case MADV_DODUMP:
        case MADV_KEEPONFORK:
        case madv_dontneed_locked:
        case cold:
        case page_out:
        case populate_read:
        case populate_write:
        case collapse:
        case guard_remove: return {};
        case MADV_DONTFORK: return Mark::fork;
        case MADV_HUGEPAGE:
        case MADV_NOHUGEPAGE: return Mark::page_size;
        case MADV_RANDOM:
        case MADV_SEQUENTIAL:
        case MADV_WIPEONFORK:
        case MADV_DONTDUMP:
        case madv_guard_install: return Mark::advice;
        default: return Mark::lasting;
    }
}

constexpr bool leaves_mark(int advice) { return mark_of(advice).has_value(); }

}  // namespace pinmalloc::hooks
