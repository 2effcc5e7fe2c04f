#pragma once

#include <optional>
#include <string>

namespace pinmalloc::tools {

// Says which tool would find nothing, or abort, if pinmalloc took malloc from it: "./a.out uses
// LeakSanitizer". Looks at the executable and at the environment.
std::optional<std::string> heap_debugger_of(const std::string& executable);

}  // namespace pinmalloc::tools
