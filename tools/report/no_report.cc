// For builds without Jansson.
#include "tools/main/commands.h"

namespace pinmalloc::tools {

int report(Arguments /*arguments*/) {
    throw Error(
        "this build has no report; install libjansson-dev or jansson-devel, and build again");
}

}  // namespace pinmalloc::tools
