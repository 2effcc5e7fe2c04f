#include "malloc/layers/checker.h"

#include "base/message.h"
#include "dispatch/participants.h"
#include "malloc/core/blocks.h"
#include "malloc/core/foreign.h"
#include "malloc/layers/guard.h"
#include "malloc/layers/quarantine.h"
#include "malloc/layers/shadow.h"
#include "malloc/small/misuse.h"

namespace pinmalloc::heap::check {
namespace {

// Mapped at the start, so that they take no address space while the mode is off.
struct Records {
    Shadow shadow;
    Quarantine quarantine;
};

class Checker final : public Layer {
  public:
    bool running() const { return records_ != nullptr; }

    void run(Records* records) {
        records_ = records;
        missed_some_ = process_heap.usage().mapped != 0;
        add(*this);
    }

    void* allocate(Request request, Caller caller) override {
        const Bytes size = request.size;
        if (size > largest_request) return nullptr;
        request.size += guard_size;
        void* block = Layer::allocate(request, caller);
        if (block == nullptr) {
            empty_quarantine(caller);
            block = Layer::allocate(request, caller);
        }
        if (block == nullptr) return nullptr;
        const Deferral deferral;  // Rule 5: an allocation releases nothing.
        if (!note_live(block)) {
            Layer::deallocate(block, caller);
            return nullptr;
        }
        write_guard(block_at(block), size);
        give_back(records_->quarantine.glance_at_newest(block_at(block).size()), caller);
        return block;
    }

    void* reallocate(void* address, Bytes size, Caller caller) override {
        const Range block = live_block("realloc", address);
        const Bytes old_size =
            block.empty() ? foreign::usable_size("realloc", address) : size_of("realloc", block);
        if (size > largest_request) return nullptr;
        const Range room =
            Range::at(address, has_guard(block) ? block.size() - guard_size : old_size);
        void* moved = reallocate_through(*this, room, size, caller);
        if (const Range home = block_at(moved); has_guard(home)) write_guard(home, size);
        return moved;
    }

    void deallocate(void* address, Caller caller) override {
        const Range block = live_block("free", address);
        if (block.empty() || !records_->shadow.cover(block.begin)) {
            return Layer::deallocate(address, caller);
        }
        size_of("free", block);
        // The cache takes a lock to answer, as it does in its handler: the same moments are safe.
        if (newest_participant() != nullptr && caller.may_release() && registration_in_use(block)) {
            fatal("free(%p): this %zu-byte block is freed while its registration is in use",
                  address, block.size());
        }
        // Two threads may have found it live at once.
        if (is_free(records_->shadow.exchange(block.begin, Status::quarantined))) {
            misuse::double_free(address);
        }
        give_back(records_->quarantine.add(block, caller), caller);
    }

    Bytes usable_size(const void* address) override {
        const Range block = live_block("malloc_usable_size", address);
        return block.empty() ? Layer::usable_size(address) : size_of("malloc_usable_size", block);
    }

    bool trim(Bytes kept) override {
        {
            const Deferral deferral;  // Or the trim would find that it released nothing.
            empty_quarantine({});
        }
        return Layer::trim(kept);
    }

    void verify_quarantine() {
        records_->quarantine.empty([](void*) {});
    }

  private:
    static bool is_free(Status status) {
        return status == Status::quarantined || status == Status::given_back;
    }

    // Empty for what lies in no slab and begins no large block, which the heap can judge itself.
    Range live_block(const char* function, const void* address) const {
        const Range block = block_at(address);
        if (block.empty() && page_map.tag(address_of(address)) == 0) return {};
        if (const Range around = small_block_around(address); block.empty() && !around.empty()) {
            fatal("%s(%p): invalid pointer: it points %zu bytes inside the block at %p", function,
                  address, address_of(address) - around.begin, around.pointer());
        }
        const Status status = records_->shadow.status(block.begin);
        if (is_free(status)) {
            fatal("%s(%p): double free: the block is already free", function, address);
        }
        if (block.empty() || (status == Status::unseen && !missed_some_)) {
            fatal("%s(%p): invalid pointer: malloc has not returned it", function, address);
        }
        return block;
    }

    // Blocks from before the mode began have none.
    bool has_guard(Range block) const {
        return !block.empty() && records_->shadow.status(block.begin) == Status::live;
    }

    Bytes size_of(const char* function, Range block) const {
        return has_guard(block) ? verify_guard(function, block) : block.size();
    }

    bool note_live(const void* block) {
        if (!records_->shadow.cover(address_of(block))) return false;
        if (is_taken(records_->shadow.exchange(address_of(block), Status::live))) {
            fatal("corrupted heap: it handed out the block at %p, which is in use", block);
        }
        return true;
    }

    static bool is_taken(Status status) {
        return status == Status::live || status == Status::quarantined;
    }

    void give_back(void* block, Caller caller) {
        if (block == nullptr) return;
        records_->shadow.exchange(address_of(block), Status::given_back);
        Layer::deallocate(block, caller);
    }

    void empty_quarantine(Caller caller) {
        records_->quarantine.empty([&](void* block) { give_back(block, caller); });
    }

    Records* records_ = nullptr;
    bool missed_some_ = false;  // Whether blocks were allocated before we began.
};

constinit Checker checker;

}  // namespace

void start() {
    if (checker.running()) return;
    const Range records = Range::at(map_pages(0, sizeof(Records)), sizeof(Records));
    if (records.begin == 0) {
        fatal("the checking mode cannot map its %zu bytes of records", records.size());
    }
    os::advise_huge_pages(records, false);
    checker.run(pointer_to<Records>(records.begin));
}

void finish() {
    if (checker.running()) checker.verify_quarantine();
}

}  // namespace pinmalloc::heap::check
