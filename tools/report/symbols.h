#pragma once

#include <string>
#include <vector>

#include "tools/report/input.h"

namespace pinmalloc::tools {

struct Function {
    std::string symbol;  // As the linker knows it. Empty if nothing names it.
    std::string source;  // The file and line of the call. Empty without debugging information.
};

// The function that made the call, and then those that it was inlined into. Never empty.
std::vector<Function> functions_at(Frame frame);

}  // namespace pinmalloc::tools
