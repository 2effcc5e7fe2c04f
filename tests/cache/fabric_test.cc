// The installed library on libfabric. Round 0 runs on a real verbs device, and round 1
// on a provider that pins nothing, leaves the keys to us and counts addresses from 0.
#include <malloc.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <array>

#include "tests/cache/pools.h"
#include "tests/cache/real_memory.h"
#include "tests/support/process.h"

using namespace pinmalloc;
using namespace test;

namespace {

// Two endpoints of one domain, and its cache.
class CachedFabric {
  public:
    explicit CachedFabric(int round) {
        setenv("FI_UNIVERSE_SIZE", "2", 1);
        fi_info* hints = fi_allocinfo();
        hints->caps = FI_MSG | FI_RMA;
        hints->ep_attr->type = FI_EP_RDM;
        hints->tx_attr->size = hints->rx_attr->size = 16;
        hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
        hints->domain_attr->mr_mode =
            round == 0 ? FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY : 0;
        hints->fabric_attr->prov_name = strdup(round == 0 ? "verbs;ofi_rxm" : "tcp;ofi_rxm");
        const char* node = round == 0 ? nullptr : "127.0.0.1";
        if (fi_getinfo(FI_VERSION(1, 9), node, nullptr, node ? FI_SOURCE : 0, hints, &info_) != 0)
            skip("libfabric lacks this provider");
        fi_freeinfo(hints);

        fi_cq_attr queue{};
        fi_av_attr table{};
        queue.format = FI_CQ_FORMAT_CONTEXT;
        REQUIRE(fi_fabric(info_->fabric_attr, &fabric_, nullptr) == 0);
        REQUIRE(fi_domain(fabric_, info_, &domain, nullptr) == 0);
        REQUIRE(fi_cq_open(domain, &queue, &queue_, nullptr) == 0);
        REQUIRE(fi_av_open(domain, &table, &table_, nullptr) == 0);
        for (fid_ep*& end : ends_) {
            REQUIRE(fi_endpoint(domain, info_, &end, nullptr) == 0);
            REQUIRE(fi_ep_bind(end, &queue_->fid, FI_TRANSMIT | FI_RECV) == 0);
            REQUIRE(fi_ep_bind(end, &table_->fid, 0) == 0 && fi_enable(end) == 0);
            std::array<char, 128> name{};
            size_t length = name.size();
            REQUIRE(fi_getname(&end->fid, name.data(), &length) == 0);
            REQUIRE(fi_av_insert(table_, name.data(), 1, &peer_, 0, nullptr) == 1);
        }
        cache = pinmalloc_cache_create_fabric(domain, nullptr);
        REQUIRE(cache != nullptr);
    }

    // A domain cannot be closed while it has a region.
    ~CachedFabric() {
        REQUIRE(pinmalloc_cache_destroy(cache) == 0);
        for (fid* each : {&ends_[0]->fid, &ends_[1]->fid, &table_->fid, &queue_->fid, &domain->fid,
                          &fabric_->fid}) {
            REQUIRE(fi_close(each) == 0);
        }
        fi_freeinfo(info_);
    }

    void transfer(Range from, Range to) {
        memset(from.pointer(), ++stamp_, from.size());
        const auto source = acquire(cache, from, 0);
        const auto target = acquire(cache, to, remote_write);
        const bool by_address = (info_->domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0;
        const Address place = to.begin - (by_address ? 0 : address_of(target.address));
        fi_cq_entry done{};
        ssize_t status = 0;
        while ((status =
                    fi_write(ends_[0], from.pointer(), from.size(), fi_mr_desc(source.key.fabric),
                             peer_, place, fi_mr_key(target.key.fabric), nullptr)) == -FI_EAGAIN) {
            fi_cq_read(queue_, &done, 0);
        }
        REQUIRE(status == 0);
        while ((status = fi_cq_read(queue_, &done, 1)) == -FI_EAGAIN) sched_yield();
        REQUIRE(status == 1);
        wait_until([&] {
            fi_cq_read(queue_, &done, 0);
            return memcmp(from.pointer(), to.pointer(), from.size()) == 0;
        });
        put(source);
        put(target);
    }

    size_t misses() const { return pinmalloc_cache_counter(cache, PINMALLOC_CACHE_MISSES); }

    fid_domain* domain = nullptr;
    pinmalloc_cache* cache = nullptr;

  private:
    fi_info* info_ = nullptr;
    fid_fabric* fabric_ = nullptr;
    fid_cq* queue_ = nullptr;
    fid_av* table_ = nullptr;
    std::array<fid_ep*, 2> ends_{};
    fi_addr_t peer_ = 0;
    int stamp_ = 0;
};

}  // namespace

TEST_WITH(transfers_are_right_across_releases_and_between_a_pools_blocks, 2, 120) {
    CachedFabric cached(round);
    for (size_t i = 1; i <= 3; ++i) {
        const Range from = Range::at(malloc(300_KiB), 300_KiB);
        const Range to = Range::at(malloc(300_KiB), 300_KiB);
        cached.transfer(from, to);
        cached.transfer(from, to);
        REQUIRE(cached.misses() == 2 * i);
        free(from.pointer());
        free(to.pointer());
        malloc_trim(0);
    }
    {
        const TestPool pool(cached.cache, remote_write);
        const std::vector blocks{pool.allocate(70_KiB), pool.allocate(70_KiB)};
        cached.transfer(blocks[0], blocks[1]);
        REQUIRE(cached.misses() == 7);
        pool.free(blocks);
    }

    // The provider's own cache would keep it pinned.
    const Range mapped = map(4_MiB);
    const Bytes before = pinned_bytes();
    use(cached.cache, mapped);
    REQUIRE(pinned_bytes() == before + (round == 0 ? mapped.size() : 0));
    pinmalloc_cache_flush(cached.cache);
    REQUIRE(pinned_bytes() == before);
    expect_refusal(cached.cache, mapped, EINVAL, "access 0x10", PINMALLOC_ACCESS_MW_BIND);

    // The program has taken the key that the cache would try next.
    const auto first = acquire(cached.cache, mapped, remote_read);
    fid_mr* own = nullptr;
    REQUIRE(fi_mr_reg(cached.domain, mapped.pointer(), 1, FI_REMOTE_READ, 0,
                      fi_mr_key(first.key.fabric) + 1, 0, &own, nullptr) == 0);
    REQUIRE(fi_mr_key(use(cached.cache, mapped, remote_write).key.fabric) != fi_mr_key(own));
    REQUIRE(fi_close(&own->fid) == 0);
    put(first);
}

TEST(what_is_no_domain_is_refused) {
    fid_domain other{};
    expect_error(!pinmalloc_cache_create_fabric(nullptr, nullptr), EINVAL, "NULL");
    expect_error(!pinmalloc_cache_create_fabric(&other, nullptr), EINVAL, "another object");
}
