#include "base/huge_page_mode.h"

#include <charconv>

#include "base/kernel_file.h"

namespace pinmalloc {
namespace {

HugePageMode mode_in(const KernelFile& folder, HugePageMode inherited) {
    HugePageMode mode = HugePageMode::never;
    KernelFile(folder, "enabled").for_each_line([&](const char* line) {
        if (strstr(line, "[inherit]") != nullptr) mode = inherited;
        if (strstr(line, "[madvise]") != nullptr) mode = HugePageMode::on_advice;
        if (strstr(line, "[always]") != nullptr) mode = HugePageMode::always;
    });
    return mode;
}

}  // namespace

HugePageMode huge_page_mode(const char* folder) {
    const KernelFile all(folder);
    const HugePageMode general = mode_in(all, HugePageMode::never);
    const Bytes largest = KernelFile(all, "hpage_pmd_size").number().value_or(0);
    // The largest size that is in use is the one that decides what a fault costs.
    for (Bytes size = largest; size > page_size(); size /= 2) {
        std::array<char, 48> name{"hugepages-"};
        char* digits = name.data() + strlen(name.data());
        memcpy(std::to_chars(digits, digits + 20, size / 1_KiB).ptr, "kB", sizeof "kB");
        const KernelFile one(all, name.data());
        if (size == largest && !one.is_open()) return general;
        if (const HugePageMode mode = mode_in(one, general); mode != HugePageMode::never)
            return mode;
    }
    return largest == 0 ? general : HugePageMode::never;
}

}  // namespace pinmalloc
