#include "malloc/pages/marks.h"

#include <sys/mman.h>

#include "base/kernel.h"
#include "malloc/system/os.h"

namespace pinmalloc::heap {
namespace {

constexpr int guard_remove_advice = 103;  // MADV_GUARD_REMOVE, since Linux 6.13.

bool has(std::uint8_t flags, Mark mark) { return (flags & static_cast<std::uint8_t>(mark)) != 0; }

}  // namespace

void Marks::note(Range range, Mark mark) {
    if (!map_->add_flags(range, static_cast<std::uint8_t>(mark))) return;
    marked_.add(range);
    if (mark == Mark::fork) any_kept_from_forks_ = true;
}

void Marks::Hull::add(Range range) {
    for (Address old = begin_;
         range.begin < old && !begin_.compare_exchange_weak(old, range.begin);) {
    }
    for (Address old = end_; range.end > old && !end_.compare_exchange_weak(old, range.end);) {
    }
}

std::uint8_t Marks::flags_in(Range range) const {
    std::uint8_t flags = 0;
    for_each_page(range, [&](Address page) { flags |= map_->flags(page); });
    return flags;
}

bool Marks::undo(Range range, bool may_release) {
    const std::uint8_t flags = flags_in(range);
    if (flags == PageMap::mapped_flag) return true;
    // A registration may still be cached, and on an old kernel a fork would then take its pages.
    const bool stays_from_forks = has(flags, Mark::fork) && fork_takes_pinned_pages();
    // Only a release also moves the pages that a policy has placed.
    if (has(flags, Mark::lasting) ||
        (may_release && (stays_from_forks || has(flags, Mark::policy))))
        return false;
    if (has(flags, Mark::policy)) os::remove_policy(range);
    if (has(flags, Mark::fork) && !stays_from_forks && !os::advise(range, MADV_DOFORK))
        return false;
    if (has(flags, Mark::protection) && !os::unprotect(range)) return false;
    if (has(flags, Mark::lock) && !os::reset_lock(range)) return false;
    if (has(flags, Mark::page_size)) huge_pages_->repeat(range);
    if (has(flags, Mark::advice)) {
        // A kernel that refuses one of these cannot have set its mark either.
        for (const int advice : {MADV_NORMAL, MADV_KEEPONFORK, MADV_DODUMP, guard_remove_advice})
            os::advise(range, advice);
    }
    map_->set_flags(
        range, PageMap::mapped_flag | (stays_from_forks ? static_cast<unsigned>(Mark::fork) : 0));
    return true;
}

void Marks::mend_after_fork() const {
    if (!any_kept_from_forks_) return;
    Range block;
    map_->for_each_mapped_page({0, marked_.get().end}, [&](Address page) {
        if (block.contains(page)) return;
        const Span* span = map_->span(page);
        if (span != nullptr && span->is_large_block() && span->begin == page) {
            block = span->range();
            return;
        }
        if (!has(map_->flags(page), Mark::fork)) return;
        const Range range = Range::at(page, Pages::size).whole_pages();
        for (Address at = range.begin; at < range.end; at += page_size()) {
            if (!os::is_mapped(at)) map_pages(at, page_size());
        }
    });
}

}  // namespace pinmalloc::heap
