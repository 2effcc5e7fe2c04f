#include "tools/doctor/findings.h"

#include <algorithm>
#include <array>
#include <clocale>
#include <cstdio>
#include <cwchar>
#include <string_view>

#include "base/text.h"
#include "config.h"

namespace pinmalloc::tools {
namespace {

const char* name_of(Verdict verdict) {
    return std::array{"ok", "warning", "unsafe"}[static_cast<std::size_t>(verdict)];
}

// A byte that is not UTF-8 becomes the replacement character.
std::string json_string(std::string_view text) {
    std::string json = "\"";
    while (!text.empty()) {
        wchar_t character = 0;
        mbstate_t state{};
        std::size_t length = mbrtowc(&character, text.data(), text.size(), &state);
        if (length == 0 || length > text.size() || character > 0x10ffff) {
            json += "\\ufffd";
            length = 1;
        } else if (character < ' ' || character == '"' || character == '\\') {
            json += format_text("\\u%04x", static_cast<unsigned>(character)).data();
        } else {
            json += text.substr(0, length);
        }
        text.remove_prefix(length);
    }
    return json + '"';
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
    setlocale(LC_CTYPE, "C.UTF-8");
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
