#include <ucm/api/ucm.h>
extern "C" {
#include <ucs/memory/rcache.h>
}

#include <climits>
#include <numeric>

#include "bench/cache/workloads.h"

namespace {

class UcxCache {
  public:
    UcxCache() { create(); }
    explicit UcxCache(io_uring& ring) : ring_(&ring), free_slots_(1024) {
        std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
        check_ring(io_uring_register_buffers_sparse(ring_, free_slots_.size()));
        create();
    }

    ucs_rcache_region_t* acquire(void* address, size_t length) {
        ucs_rcache_region_t* region = nullptr;
        check(ucs_rcache_get(cache_, address, length, PROT_READ | PROT_WRITE, nullptr, &region));
        return region;
    }
    void put(ucs_rcache_region_t* region) { ucs_rcache_region_put(cache_, region); }

    size_t pins() const { return pins_; }
    size_t registered_bytes() const { return registered_bytes_; }

  private:
    struct Region {
        ucs_rcache_region_t base;
        int slot;
    };

    static void check(ucs_status_t status) {
        if (status != UCS_OK) bench::fail("UCX", ucs_status_string(status));
    }
    static void check_ring(int result) {
        if (result < 0) bench::fail("io_uring", strerror(-result));
    }

    void create() {
        static constexpr ucs_rcache_ops_t operations{
            pin, unpin, [](void*, ucs_rcache_t*, ucs_rcache_region_t*, char*, size_t) {}};
        // Behind an allocator that it does not know, UCX refuses to watch. It then runs blind,
        // which is unsafe, but only makes it faster.
        const bool blind = getenv("UCX_CACHE_IS_BLIND") != nullptr;
        if (blind) ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
        const ucs_rcache_params_t parameters{.region_struct_size = sizeof(Region),
                                             .alignment = pinmalloc::page_size(),
                                             .max_alignment = pinmalloc::page_size(),
                                             .ucm_events = UCM_EVENT_VM_UNMAPPED,
                                             .ucm_event_priority = 1000,
                                             .ops = &operations,
                                             .context = this,
                                             .flags = UCS_RCACHE_FLAG_NO_PFN_CHECK,
                                             .max_regions = ULONG_MAX,
                                             .max_size = SIZE_MAX,
                                             .max_unreleased = SIZE_MAX};
        check(ucs_rcache_create(&parameters, "bench", nullptr, &cache_));
    }

    static ucs_status_t pin(void* context, ucs_rcache_t* /*cache*/, void* /*argument*/,
                            ucs_rcache_region_t* region, uint16_t /*flags*/) {
        auto& self = *static_cast<UcxCache*>(context);
        ++self.pins_;
        self.registered_bytes_ += region->super.end - region->super.start;
        if (self.ring_ == nullptr) return UCS_OK;
        if (self.free_slots_.empty()) return UCS_ERR_NO_RESOURCE;
        const int slot = reinterpret_cast<Region*>(region)->slot = self.free_slots_.back();
        self.free_slots_.pop_back();
        const pinmalloc::Range range{region->super.start, region->super.end};
        self.fill(slot, {range.pointer(), range.size()});
        return UCS_OK;
    }

    static void unpin(void* context, ucs_rcache_t* /*cache*/, ucs_rcache_region_t* region) {
        auto& self = *static_cast<UcxCache*>(context);
        if (self.ring_ == nullptr) return;
        self.free_slots_.push_back(reinterpret_cast<Region*>(region)->slot);
        self.fill(self.free_slots_.back(), {});
    }

    void fill(int slot, iovec buffer) {
        check_ring(io_uring_register_buffers_update_tag(ring_, slot, &buffer, nullptr, 1));
    }

    ucs_rcache_t* cache_ = nullptr;
    io_uring* ring_ = nullptr;
    std::vector<int> free_slots_;
    size_t pins_ = 0;
    size_t registered_bytes_ = 0;
};

}  // namespace

int main(int argc, char** argv) { return bench::run<UcxCache>(argc, argv); }
