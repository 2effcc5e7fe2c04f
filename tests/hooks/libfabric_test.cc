// libfabric's `memhooks` monitor runs only with a verbs device, so this is part of `make
// check-verbs`. libfabric_test.sh runs it with pinmalloc preloaded ahead of libfabric, behind it,
// and not at all.
#include <malloc.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>

#include "base/raw_syscall.h"
#include "elf/image.h"
#include "tests/hooks/fixtures.h"
#include "tests/support/blocks.h"
#include "tests/support/concurrency.h"
#include "tests/support/recorder.h"

using namespace test;

namespace {

class Domain : pinmalloc::Immovable {
  public:
    Domain() {
        fi_info* hints = fi_allocinfo();
        hints->fabric_attr->prov_name = strdup("verbs");
        hints->ep_attr->type = FI_EP_MSG;
        hints->domain_attr->mr_mode =
            FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
        hints->mode = FI_CONTEXT | FI_RX_CQ_DATA;
        fi_info* info = nullptr;
        if (fi_getinfo(FI_VERSION(1, 9), nullptr, nullptr, 0, hints, &info) != 0) {
            skip("libfabric finds no verbs device");
        }
        fid_fabric* fabric = nullptr;
        REQUIRE(fi_fabric(info->fabric_attr, &fabric, nullptr) == 0);
        REQUIRE(fi_domain(fabric, info, &domain_, nullptr) == 0);
    }

    // The same key means that its cache has kept the registration.
    std::uint64_t key_of(void* address) {
        fid_mr* region = nullptr;
        REQUIRE(fi_mr_reg(domain_, address, one_page, FI_REMOTE_WRITE, 0, 0, 0, &region, nullptr) ==
                0);
        const std::uint64_t key = fi_mr_key(region);
        REQUIRE(fi_close(&region->fid) == 0);
        return key;
    }

  private:
    fid_domain* domain_ = nullptr;
};

ReportLog reports;

void start_pinmalloc() {
    auto* subscribe =
        symbol<decltype(pinmalloc_subscribe)>(open_pinmalloc(), "pinmalloc_subscribe");
    REQUIRE(subscribe(ReportLog::handler, nullptr, &reports) == 0);
}

template <typename Release>
void both_hear(Domain& domain, char* address, Release release) {
    const std::uint64_t key = domain.key_of(address);
    REQUIRE(domain.key_of(address) == key);
    reports.clear();
    release();
    REQUIRE(reports.covered(Range::at(address, one_page)));
    // If it was unmapped: new pages at the same address, by a call that nobody hears.
    pinmalloc::raw_syscall(SYS_mmap, pinmalloc::address_of(address), one_page, read_write,
                           anonymous | MAP_FIXED_NOREPLACE, -1, 0);
    REQUIRE(domain.key_of(address) != key);
}

}  // namespace

TEST_WITH(both_hear_whoever_starts_first, 2, 120) {
    setenv("FI_MR_CACHE_MONITOR", "memhooks", 1);
    if (round == 0) start_pinmalloc();
    Domain domain;
    if (round == 1) start_pinmalloc();

    char* pages = map(one_page);
    both_hear(domain, pages, [&] { madvise(pages, one_page, MADV_DONTNEED); });
    both_hear(domain, pages, [&] { munmap(pages, one_page); });
    char* block = allocate(64_MiB);
    both_hear(domain, static_cast<char*>(inner_pages(block + 32_MiB, 2 * one_page).pointer()), [&] {
        free(block);
        malloc_trim(0);
    });
}

// libfabric's lock may be held for good in a child, so here its code may not run at all.
// Without a cache in the parent, the child's own is fed as ever.
TEST_WITH(a_child_enters_only_a_monitor_that_started_there, 2, 120) {
    char* page = map(one_page);
    const auto release = [&] { syscall(SYS_madvise, page, one_page, MADV_DONTNEED); };
    const auto is_fed = [&](Domain& domain) {
        const std::uint64_t key = domain.key_of(page);
        return domain.key_of(page) == key && (release(), domain.key_of(page) != key);
    };
    if (round == 0) {
        return REQUIRE(0 == status_of_child([&] {
                           Domain domain;
                           REQUIRE(is_fed(domain));
                       }));
    }
    Domain domain;
    REQUIRE(is_fed(domain) &&
            0 == status_of_child([&] {
                const auto libfabric =
                    pinmalloc::elf::image_at(symbol<void>(RTLD_DEFAULT, "fi_version"));
                REQUIRE(libfabric && mprotect(libfabric->range().pointer(),
                                              libfabric->range().size(), PROT_READ) == 0);
                release();
            }));
    REQUIRE(is_fed(domain));
}
