#include "compat/verbs/handles.h"

#include "base/pool.h"
#include "runtime/private_table.h"

namespace pinmalloc::verbs {
namespace {

// Handles lie in mappings of their own, so that an address alone tells one from a real region.
constinit Arena arena;

// They hang on the thread's record, and pass on with it.
Spares<Handle>* own_spares() {
    ThreadRecord* record = libpinmalloc.own_record();
    if (record == nullptr) return nullptr;
    if (record->verbs_slot == nullptr) record->verbs_slot = arena.make<Spares<Handle>>();
    return static_cast<Spares<Handle>*>(record->verbs_slot);
}

}  // namespace

Handle* new_handle() {
    Spares<Handle>* spares = own_spares();
    if (spares == nullptr) return nullptr;
    Handle* handle = spares->refilled_top();
    if (handle != nullptr) return spares->pop(), handle;
    handle = arena.make<Handle>();
    if (handle != nullptr) handle->home = spares;
    return handle;
}

void delete_handle(Handle* handle) {
    handle->backing = {};
    handle->home == own_spares() ? handle->home->push(handle)
                                 : handle->home->push_from_elsewhere(handle);
}

Handle* handle_of(ibv_mr* mr) { return arena.holds(mr) ? reinterpret_cast<Handle*>(mr) : nullptr; }

}  // namespace pinmalloc::verbs
