// For builds without libdw. The report then gives offsets, for addr2line.
#include "tools/report/symbols.h"

namespace pinmalloc::tools {

std::vector<Function> functions_at(Frame /*frame*/) { return {{}}; }

}  // namespace pinmalloc::tools
