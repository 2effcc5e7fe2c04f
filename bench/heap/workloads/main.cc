// Runs one workload or probe on whichever allocator is preloaded, and prints its result.
#include <cinttypes>
#include <cstdio>
#include <string_view>

#include "bench/heap/workloads/workload.h"

namespace bench {
namespace {

const Workload* workloads = nullptr;
double scale = 1;

int run(std::string_view name) {
    for (const Workload* workload = workloads; workload != nullptr; workload = workload->next) {
        if (name == "--list") {
            printf("%-18s %s\n", workload->name, workload->description);
        } else if (name == workload->name) {
            printf("%" PRIu64 "\n", workload->run());
            return 0;
        }
    }
    require(name == "--list", "no such workload; --list names them");
    return 0;
}

}  // namespace

Workload::Workload(const char* title, const char* summary, Function* function) noexcept
    : name(title), description(summary), run(function), next(std::exchange(workloads, this)) {}

size_t scaled(size_t repeats) {
    return std::max<size_t>(1, static_cast<size_t>(static_cast<double>(repeats) * scale));
}

}  // namespace bench

int main(int argc, char** argv) {
    bench::require(argc == 2 || argc == 3, "usage: workload --list | workload NAME [SCALE]");
    if (argc == 3) {
        char* end = nullptr;
        bench::scale = strtod(argv[2], &end);
        bench::require(*end == '\0' && bench::scale > 0 && bench::scale <= 1000,
                       "the scale must be a number above 0 and at most 1000");
    }
    return bench::run(argv[1]);
}
