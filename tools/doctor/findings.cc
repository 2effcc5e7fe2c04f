#include "tools/doctor/findings.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "config.h"
#include "tools/main/words.h"

namespace pinmalloc::tools {
namespace {

const char* name_of(Verdict verdict) {
    return std::array{"ok", "warning", "unsafe"}[static_cast<std::size_t>(verdict)];
}

std::string as_json(const Finding& finding) {
    return "{\"name\": " + json_string(finding.name) +
           ", \"verdict\": " + json_string(name_of(finding.verdict)) +
           ", \"detail\": " + json_string(finding.detail) +
           ", \"cure\": " + (finding.cure.empty() ? "null" : json_string(finding.cure)) + "}";
}

}  // namespace

bool is_safe(const Examination& examination) {
    return std::ranges::none_of(examination, [](const Section& section) {
        return std::ranges::count(section.findings, Verdict::unsafe, &Finding::verdict) > 0;
    });
}

void print_text(const Examination& examination) {
    puts(PACKAGE_STRING ", memory manager " MEMORY_MANAGER);
    for (const Section& section : examination) {
        printf("\n%s\n", section.name.c_str());
        for (const Finding& finding : section.findings) {
            printf("  %-8s %s: %s\n", name_of(finding.verdict), finding.name.c_str(),
                   finding.detail.c_str());
            if (!finding.cure.empty()) printf("  %-8s Cure: %s\n", "", finding.cure.c_str());
        }
    }
    printf("\nCaching registrations is %s here.\n", is_safe(examination) ? "safe" : "NOT safe");
}

void print_json(const Examination& examination) {
    printf("{\n  \"version\": \"%s\",\n  \"memory_manager\": \"%s\",\n  \"safe\": %s",
           PACKAGE_VERSION, MEMORY_MANAGER, is_safe(examination) ? "true" : "false");
    for (const Section& section : examination) {
        printf(",\n  \"%s\": [", section.name.c_str());
        const char* separator = "";
        for (const Finding& finding : section.findings) {
            printf("%s\n    %s", separator, as_json(finding).c_str());
            separator = ",";
        }
        printf("\n  ]");
    }
    puts("\n}");
}

}  // namespace pinmalloc::tools
