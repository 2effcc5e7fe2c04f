// libibverbs' calls on memory regions, with the cache behind them.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>

#include "compat/verbs/newer.h"

namespace pinmalloc::verbs {

ibv_mr* reg_mr(ibv_pd* pd, void* address, std::size_t length, unsigned access);
ibv_mr* reg_mr_iova(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                    unsigned access);
ibv_mr* reg_mr_ex(ibv_pd* pd, ibv_mr_init_attr* attributes);
int rereg_mr(ibv_mr* mr, int changes, ibv_pd* pd, void* address, std::size_t length,
             unsigned access);
int dereg_mr(ibv_mr* mr);

}  // namespace pinmalloc::verbs
