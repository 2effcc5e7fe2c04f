// Any of our libraries may read the settings. Only libpinmalloc speaks of them, and only here.
#include "base/message.h"
#include "base/setting_problems.h"

namespace pinmalloc {
namespace {

[[gnu::constructor(101)]] void warn_of_bad_settings() {
    for (const auto* entry = trusted_environment(); entry != nullptr && *entry != nullptr;
         ++entry) {
        if (const auto problem = setting_problem(*entry, settings())) warn("%s", problem->data());
    }
}

}  // namespace
}  // namespace pinmalloc
