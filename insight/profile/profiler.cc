#include "insight/profile/profiler.h"

#include <cstring>

#include "base/mutex.h"
#include "dispatch/thread_record.h"
#include "insight/profile/file.h"
#include "insight/profile/lottery.h"
#include "insight/profile/pace.h"
#include "malloc/core/blocks.h"
#include "malloc/core/sampling.h"
#include "malloc/small/bins.h"
#include "malloc/small/threads.h"

namespace pinmalloc::profile {
namespace {

using namespace heap;

struct Records {
    Pace pace;
    Lottery lottery;
    Unwinder unwinder;
    Sites sites;
};

constinit Mutex mutex;
// Mapped at the start, so that they take no address space while the profiler is off.
constinit Records* records = nullptr;

// Zeros are all that they need, and constructing them would touch every page.
void map_records() {
    records = static_cast<Records*>(map_sparse(sizeof(Records)));
    if (records == nullptr)
        fatal("the profiler cannot map its %zu bytes of records", sizeof(Records));
}

// The bytes that this allocation stands for: 0 unless it is a sample.
Bytes draw(Bytes size, Caller caller) {
    const Bytes interval = records->pace.interval();
    if (size > largest_small_block && size >= interval) return size;
    Bytes weight = size;
    // Bins that are closed to frees must serve no allocation either: a layer is to see them all.
    if (Bins& bins = *this_threads_bins; size <= largest_small_block && bins.takes_frees()) {
        Bytes ration = load(bins.ration);
        weight = Lottery::first_round(size, ration);
        store(bins.ration, ration);
    }
    return weight != 0 ? records->lottery.second_round(weight, caller.address, size, interval) : 0;
}

// Swaps a small block for one whose free we will hear of. Under a layer we hear of all. Null if
// memory has run out.
void* set_apart(void* block, Bytes contents) {
    if (page_map.tag(address_of(block)) == 0 || Layer::outermost() != nullptr) return block;
    void* apart = allocate_apart(block);
    if (apart == nullptr) return nullptr;
    memcpy(apart, block, contents);
    const Deferral deferral;  // Rule 5: an allocation releases nothing.
    deallocate(block, {});
    return apart;
}

void record(const void* block, Amount amount, Caller caller) {
    const KeepErrno keep_errno;
    const Locked locked(mutex);
    records->pace.note_sample(now(), process_heap.peak_used());
    if (Site* site = records->sites.find(records->unwinder.unwind(caller.address)))
        records->sites.add_sample(block, *site, amount);
}

// Returns the block that takes its place, with its first `contents` bytes.
void* maybe_sample(void* block, Bytes size, Bytes contents, Caller caller) {
    const Bytes weight = block != nullptr ? draw(size, caller) : 0;
    void* sample = weight != 0 && held_locks.empty() ? set_apart(block, contents) : nullptr;
    if (sample == nullptr) return block;
    const Bytes blocks = (weight + size / 2) / size;
    record(
        sample,
        {static_cast<std::int64_t>(weight), static_cast<std::int64_t>(std::max<Bytes>(blocks, 1))},
        caller);
    return sample;
}

Amount take_sample(const void* block) {
    if (!records->sites.may_be_sample(block) || !held_locks.empty()) return {};
    const Locked locked(mutex);
    return records->sites.remove_sample(block);
}

}  // namespace

void start() {
    map_records();
    sampling = true;
    close_allocation_fast_path();
}

void* allocate(Request request, Caller caller) {
    Layer* layer = Layer::outermost();
    void* block =
        layer != nullptr ? layer->allocate(request, caller) : heap::allocate(request, caller);
    return maybe_sample(block, request.size, request.zeroed ? request.size : 0, caller);
}

// As a free and an allocation. The free comes first, since another thread may get the address.
void* reallocate(void* block, Bytes size, Caller caller) {
    Layer* layer = Layer::outermost();
    // The fast path leaves such a block as it is, and so a sample among them must stay one.
    const Tag tag = page_map.tag(address_of(block));
    if (layer == nullptr && tag != 0 && suits(small_block_size(block, tag), size)) return block;
    const Amount old = take_sample(block);
    void* moved = layer != nullptr ? layer->reallocate(block, size, caller)
                                   : heap::reallocate(block, size, caller);
    if (moved == nullptr && old.bytes != 0) record(block, old, caller);
    return maybe_sample(moved, size, size, caller);
}

void before_free(const void* block) { take_sample(block); }

void after_release(void* address, std::size_t length, void* /*context*/) {
    if (!held_locks.empty()) return;  // A signal may have interrupted the profiler itself.
    ThreadRecord* own = current_record();
    const Locked locked(mutex);
    records->unwinder.forget(Range::at(address, length));
    Site* site = records->sites.find(records->unwinder.unwind(nullptr));
    if (site == nullptr) return;
    if (address != nullptr) site->released += length;  // Lost coverage is told as all of memory.
    if (own != nullptr) site->registrations_lost += std::exchange(own->registrations_lost, 0);
}

void write(Output& output, Comment comment, Moment moment) {
    const Locked locked(mutex);
    write_profile(output, comment, moment, records->sites, records->unwinder.objects());
}

// A fork does not wait for the lock. If another thread was changing the records, the child starts
// new ones.
void after_fork_in_child() {
    if (records == nullptr || mutex.held()) return;
    if (!mutex.try_lock()) map_records();
    mutex.reset();
}

}  // namespace pinmalloc::profile
