// The choice of --with-memory-manager.
#pragma once

#include <string_view>

#include "config.h"

namespace pinmalloc::memory_manager {

inline constexpr std::string_view name = MEMORY_MANAGER;
inline constexpr bool is_bundled = name == "bundled";

}  // namespace pinmalloc::memory_manager
