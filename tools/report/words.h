// How a report says things, in any of its formats.
#pragma once

#include <string>
#include <vector>

#include "tools/report/input.h"

namespace pinmalloc::tools {

// "1.50 GiB", "12.0 ms" or "345".
std::string amount(std::uint64_t value, Unit unit);

// "rank 3 on node7", or "process 4711" without a rank or a host.
std::string label(const Process& process);

// "1 process", "2 processes".
std::string count_of(std::size_t count, const std::string& one, const std::string& many);

// At most `most` of them, and how many more there are.
std::string join(const std::vector<std::string>& items, const char* separator, std::size_t most);

// Valid UTF-8, without the control characters that would let a name command a terminal.
std::string printable(std::string_view text);

}  // namespace pinmalloc::tools
