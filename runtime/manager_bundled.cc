// --with-memory-manager=bundled: our own heap.
#include <search.h>

#include "elf/search_order.h"
#include "malloc/core/caller.h"
#include "malloc/core/host.h"
#include "malloc/core/resident.h"
#include "malloc/pages/process_heap.h"
#include "runtime/memory_manager.h"

namespace pinmalloc::memory_manager {
namespace {

// Symbols cannot tell: a profiler in front of us may pass calls on, and RTLD_DEEPBIND gives us a
// view of our own. tsearch shows a block that libc has allocated, and tdelete has libc free it.
bool heap_serves_libc() {
    const auto same = [](const void*, const void*) { return 0; };
    void* tree = nullptr;
    const Address node = address_of(tsearch(nullptr, &tree, same));
    tdelete(nullptr, &tree, same);
    return heap::page_map.flags(node) != 0;
}

// Behind a profiler that passes calls on, every caller looks like the profiler.
bool sees_true_callers() {
    return heap::callers_can_be_told_apart() && elf::is_first_definition("free");
}

}  // namespace

void prepare() { heap::start_once(); }

Standing start() {
    static constinit std::atomic<bool> in_charge{false};
    if (!in_charge && !heap_serves_libc()) return {Role::displaced, 0};
    in_charge = true;
    const unsigned rules = PINMALLOC_RULE_UNLOCKED | PINMALLOC_RULE_BRACKETED |
                           PINMALLOC_RULE_NOT_REENTERED | PINMALLOC_RULE_DEFERRABLE;
    return {Role::in_charge, sees_true_callers() ? rules | PINMALLOC_RULE_SAFE_MOMENTS : rules};
}

std::size_t counter(pinmalloc_counter_id id) {
    const heap::Heap::Usage usage = heap::process_heap.usage();
    switch (id) {
        case PINMALLOC_MAPPED_BYTES: return usage.mapped;
        case PINMALLOC_USED_BYTES: return usage.used;
        case PINMALLOC_PEAK_USED_BYTES: return usage.peak_used;
        case PINMALLOC_RETAINED_BYTES: return usage.retained;
        case PINMALLOC_RELEASED_BYTES: return usage.released;
        default: return 0;
    }
}

bool holds(Range range) {
    while (!range.empty() && (heap::page_map.flags(range.begin) & heap::PageMap::mapped_flag) != 0)
        range.begin += page_size();
    return range.empty();
}

Range pinnable_around(Range pages, Range window) {
    return holds(pages) ? heap::resident_around(pages, window) : Range{};
}

void note_mark(Range range, Mark mark) { heap::process_heap.marks().note(range, mark); }

void note_event(Event event) { heap::note_event(event); }

}  // namespace pinmalloc::memory_manager
