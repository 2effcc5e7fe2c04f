// All that our other libraries get from libpinmalloc beyond its public interface.
#pragma once

#include "base/attributes.h"
#include "base/failure.h"
#include "base/tally.h"
#include "base/text.h"
#include "dispatch/participants.h"
#include "dispatch/thread_record.h"
#include "elf/new_objects.h"
#include "hooks/calls/entry.h"
#include "malloc/pool/calls.h"

namespace pinmalloc {

// Each member is the function of that name in dispatch/ or base/, unless it says otherwise.
struct PrivateTable {
    void (*join)(Participant& participant);
    ThreadRecord& (*enter_gate)(const char* what);
    void (*leave_gate)();
    ThreadRecord* (*own_record)();
    ThreadRecord* (*current_record)();
    const ThreadRecords* thread_records;
    Failure (*explain)(int code, const char* format, ...);
    int (*to_status)(Failure failure);
    const Settings& (*settings)();
    Tally* tally;
    // Starts watching, as a subscription does, and puts `interceptor` in the one slot for good.
    // Returns 0, or -1 with errno set: ENOTSUP, or EEXIST if the slot holds another.
    int (*intercept)(hooks::Interceptor* interceptor);
    bool (*is_watched)(Range range);  // See hooks/calls/mappings.h.
    bool (*is_watching)(Watcher watcher);
    bool (*hides_pages_from_children)();                  // See hooks/calls/effects.h.
    Range (*pinnable_around)(Range pages, Range window);  // See runtime/memory_manager.h.
    const heap::PoolCalls* pools;
    void (*listen_for_objects)(elf::ObjectListener& listener);
    Text (*review_stacks)();  // See runtime/compat.h.
};

// Raise the number in the name when a release changes the table, or a type that it leads to. The
// loader then refuses a mix of libraries from two releases.
#define PINMALLOC_PRIVATE_TABLE "pinmalloc_private_table_2"
PINMALLOC_EXPORT extern const PrivateTable libpinmalloc asm(PINMALLOC_PRIVATE_TABLE);

// A GateSection, for those libraries.
class LibrarySection : Immovable {
  public:
    explicit LibrarySection(const char* what) : record(libpinmalloc.enter_gate(what)) {}
    ~LibrarySection() { libpinmalloc.leave_gate(); }

    ThreadRecord& record;
};

}  // namespace pinmalloc
