// How the commands say things.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "insight/statistics/figures.h"

namespace pinmalloc::tools {

// "1.50 GiB", "12.0 ms" or "345".
std::string amount(std::uint64_t value, Unit unit);

// "1 process", "2 processes".
std::string count_of(std::size_t count, const std::string& one, const std::string& many);

// At most `most` of them, and how many more there are.
std::string join(const std::vector<std::string>& items, const char* separator, std::size_t most);

// Valid UTF-8, without the control characters that would let a name command a terminal.
std::string printable(std::string_view text);

// With its quotes. A byte that is not UTF-8 becomes the replacement character.
std::string json_string(std::string_view text);

}  // namespace pinmalloc::tools
