#include "compat/ptmalloc/glibc_blocks.h"

#include <malloc.h>

#include <utility>

#include "base/readable.h"
#include "compat/ptmalloc/mallopt.h"
#include "dispatch/dispatcher.h"
#include "elf/search_order.h"
#include "hooks/interpose/neighbours.h"
#include "malloc/core/foreign.h"

namespace pinmalloc::ptmalloc {
namespace {

// The two words before each of glibc's blocks.
struct Chunk {
    static constexpr Bytes previous_in_use = 1;
    static constexpr Bytes own_mapping = 2;
    static constexpr Bytes in_thread_arena = 4;

    static const Chunk& of(const void* block) { return static_cast<const Chunk*>(block)[-1]; }

    bool has(Bytes flag) const { return (size_and_flags & flag) != 0; }
    Range range() const { return Range::at(this, size_and_flags & ~Bytes{7}); }
    // From glibc 2.43 on, the size stops one header short of the end, and the offset holds a flag.
    Range mapping() const {
        const bool stops_short = range().end % page_size() != 0;
        return {range().begin - (offset_in_mapping & ~Bytes{7}),
                range().end + (stops_short ? sizeof(Chunk) : 0)};
    }

    Bytes offset_in_mapping;
    Bytes size_and_flags;
};

// A thread's arena is made of regions that are aligned to their greatest size, and begin with this.
struct Region {
    static constexpr Bytes greatest_size = 8_MiB * sizeof(long);

    static const Region* around(Address address) {
        return pointer_to<Region>(align_down(address, greatest_size));
    }

    Address arena;  // It lies in the first region.
    const Region* previous;
    Bytes size;
};

constinit Address first_break = 0;

Address current_break() { return static_cast<Address>(raw_syscall(SYS_brk, 0)); }

// Where an arena's chunk must lie if it is one. That rules out stacks and static data.
Range arena_memory_around(const Chunk& chunk) {
    if (!chunk.has(Chunk::in_thread_arena)) return {first_break, current_break()};
    const Region* region = Region::around(address_of(&chunk));
    if (!is_readable(region)) return {};
    const Region* first = Region::around(region->arena);
    const bool sound = is_readable(first) && first->arena == region->arena &&
                       region->size <= Region::greatest_size;
    return sound ? Range::at(region, region->size) : Range{};
}

template <typename Function>
Function* glibc_function(const char* name) {
    return reinterpret_cast<Function*>(elf::libc_object().definition(name));
}

bool glibc_has_mappings() { return glibc_function<struct mallinfo()>("mallinfo")().hblks > 0; }

Bytes size_of_glibc_block(const void* block) {
    const Chunk& chunk = Chunk::of(block);
    const Range range = chunk.range();
    if (range.size() < 2 * sizeof(Chunk) || range.size() % sizeof(Chunk) != 0) return 0;
    if (chunk.has(Chunk::own_mapping)) {
        const Range mapping = chunk.mapping();
        const bool sound = mapping.contains(range) && mapping == mapping.whole_pages() &&
                           is_readable(pointer_to<Chunk>(range.end) - 1) && glibc_has_mappings();
        return sound ? std::min(mapping.end, range.end + sizeof(Bytes)) - address_of(block) : 0;
    }
    const Chunk* next = pointer_to<Chunk>(range.end);
    const bool sound = arena_memory_around(chunk).contains(range) && is_readable(next) &&
                       next->has(Chunk::previous_in_use);
    return sound ? range.size() - sizeof(Bytes) : 0;
}

// Once UCX has put its own malloc into libc, its blocks reach us from code that it has not patched,
// such as the constructor of a library that is being loaded.
Bytes usable_size(const void* block) {
    if (address_of(block) % sizeof(Chunk) != 0 || !is_readable(&Chunk::of(block))) return 0;
    const Bytes size = size_of_glibc_block(block);
    return size != 0 ? size : hooks::size_of_ucx_block(block);
}

// No hook sees glibc shrink an arena, and nobody can say beforehand by how much. So it must not.
// The threshold stops its trims, and the pad keeps it from unmapping a whole region.
void stop_glibc_trimming() {
    auto* set = glibc_function<int(int, int)>("__libc_mallopt");
    set(M_TRIM_THRESHOLD, -1);
    set(M_TOP_PAD, Region::greatest_size);
}

struct FreeBlock {
    FreeBlock* next;
};

// Blocks with a mapping of their own, which wait for a moment at which the heap may release.
constinit std::atomic<FreeBlock*> doomed{nullptr};

void deallocate(void* block, heap::Caller caller) {
    const KeepErrno keep_errno;
    // UCX's stay allocated: its free would call ours again if it did not know the block.
    if (size_of_glibc_block(block) == 0) return;
    auto* glibc_free = glibc_function<void(void*)>("__libc_free");
    if (Chunk::of(block).has(Chunk::own_mapping)) {
        auto* freed = static_cast<FreeBlock*>(block);
        for (freed->next = doomed; !doomed.compare_exchange_weak(freed->next, freed);) {
        }
    } else {
        stop_glibc_trimming();
        glibc_free(block);
    }
    if (!caller.may_release() || releases_are_stopped()) return;
    for (FreeBlock* next = doomed.exchange(nullptr); next != nullptr;) {
        void* each = std::exchange(next, next->next);
        report_around(Chunk::of(each).mapping(), [&](Range) { glibc_free(each); });
    }
}

// Before 2.34 glibc starts its heap from its own value of __malloc_hook, which ours hides. mallopt
// starts it too, and would call the program's __malloc_initialize_hook, which is for us to do.
void start_glibc_heap() {
    if (!elf::libc_object().defines("__malloc_hook")) return;
    void* none = nullptr;
    const auto bound = elf::libc_object().reference_to("__malloc_initialize_hook");
    void*& hook =
        bound && bound->target() != nullptr ? *static_cast<void**>(bound->target()) : none;
    void* const programs = std::exchange(hook, nullptr);
    glibc_function<int(int, int)>("__libc_mallopt")(0, 0);
    hook = programs;
}

}  // namespace

void accept_glibc_blocks() {
    static constexpr heap::foreign::Allocator glibc{usable_size, deallocate};
    if (elf::fully_static()) return;
    start_glibc_heap();
    first_break = current_break();
    heap::foreign::accept_blocks_of(glibc);
}

}  // namespace pinmalloc::ptmalloc
