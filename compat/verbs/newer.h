// What libibverbs has gained since the oldest that we build with. A job may bring a newer one than
// the machine has, so the shim always has these.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>

struct ibv_buf;
struct ibv_mr_init_attr;

// NOLINTBEGIN(readability-redundant-declaration): only a new header has them.
extern "C" {
ibv_mr* ibv_reg_mr_ex(ibv_pd* pd, ibv_mr_init_attr* attributes);  // rdma-core 59
ibv_mr* ibv_reg_buf_mr(ibv_pd* pd, ibv_buf* buffer, void* address, size_t length,
                       int access);  // 64
}
// NOLINTEND(readability-redundant-declaration)

namespace pinmalloc::verbs {

// The start of an ibv_mr_init_attr.
struct RegionAttributes {
    enum Given : std::uint64_t { with_iova = 1 << 0, with_address = 1 << 1 };

    std::size_t length;
    int access;
    std::uint64_t given;
    std::uint64_t iova;
    void* address;
};

}  // namespace pinmalloc::verbs
