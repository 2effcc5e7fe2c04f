#include "malloc/layers/quarantine.h"

#include <dlfcn.h>
#include <link.h>

#include "base/message.h"
#include "malloc/core/blocks.h"
#include "malloc/layers/guard.h"

namespace pinmalloc::heap::check {
namespace {

constexpr Bytes glance = 1_KiB;

[[noreturn]] void report_write(Range block, Bytes offset, const void* freed_by) {
    Dl_info symbol{};
    link_map* object = nullptr;
    const bool known =
        dladdr1(freed_by, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) != 0;
    // The return address itself often belongs to the next line of source.
    const Address call = known ? address_of(freed_by) - 1 - object->l_addr : address_of(freed_by);
    fatal("write after free: byte %zu of the %zu-byte block at %p has changed%s; freed by %s+%#zx",
          offset, block.size(), block.pointer(),
          offset < sizeof(void*) ? ", which under glibc leaves a corrupted free list" : "",
          known ? symbol.dli_fname : "", call);
}

void verify(const void* address, const void* freed_by, Bytes at_most = SIZE_MAX) {
    const Range block = block_at(address);
    // Marks stay until a block is given back, so one that is plain now was plain when it came.
    if (!is_plain_memory(block)) return;
    const Range looked_at = Range::at(address, std::min(block.size(), at_most));
    if (const Bytes offset = find_unpoisoned(looked_at); offset != looked_at.size())
        report_write(block, offset, freed_by);
}

}  // namespace

void* Quarantine::add(Range block, Caller freed_by) {
    if (block.size() > largest_block) return block.pointer();
    if (is_plain_memory(block)) poison(block);
    Ring& ring = ring_for(block.size());
    return replace(ring.slots[ring.added++ % length_of(ring)], block.pointer(), freed_by);
}

void* Quarantine::glance_at_newest(Bytes size) {
    if (size > largest_block) return nullptr;
    Ring& ring = ring_for(size);
    Slot& slot = ring.slots[(ring.added - 1) % length_of(ring)];
    void* block = slot.block.exchange(nullptr);
    if (block == nullptr) return nullptr;
    verify(block, slot.freed_by, glance);
    void* none = nullptr;
    if (slot.block.compare_exchange_strong(none, block)) return nullptr;
    verify(block, nullptr);  // Another thread has filled the slot meanwhile.
    return block;
}

void* Quarantine::replace(Slot& slot, void* block, Caller freed_by) {
    const void* old_freed_by = slot.freed_by.exchange(freed_by.address);
    void* old = slot.block.exchange(block);
    if (old != nullptr) verify(old, old_freed_by);
    return old;
}

}  // namespace pinmalloc::heap::check
