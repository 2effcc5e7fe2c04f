// The input is an entry of the environment. It is also a value, for the setting that its first byte
// chooses.
#include "base/settings.h"

#include <string>

#include "base/setting_problems.h"
#include "insight/statistics/identity.h"
#include "tests/fuzz/fuzz.h"

using namespace pinmalloc;

namespace {

void check_value(const Setting& setting, std::string_view value, bool with_message) {
    Settings parsed;
    const Text before = setting.show(parsed);
    const bool accepted = setting.assign(parsed, value);
    const std::string shown = setting.show(parsed).data();
    REQUIRE(accepted || shown == before.data());

    Settings again;
    REQUIRE(setting.assign(again, shown) && shown == setting.show(again).data());

    if (!with_message) return;
    const std::string entry = std::string(setting.name) + '=' + std::string(value);
    REQUIRE(setting_problem(entry, parsed).has_value() == (!accepted && !value.empty()));
}

// Plain digits mean what they mean to the C library.
void check_number(const std::string& text) {
    if (text.empty() || text.find_first_not_of("0123456789") != std::string::npos) return;
    errno = 0;
    const std::size_t value = strtoull(text.c_str(), nullptr, 10);
    const auto expected = errno == 0 ? std::optional(value) : std::nullopt;
    REQUIRE(parse_count(text) == expected && parse_size(text) == expected);
}

void check_file_name(const std::string& pattern) {
    const std::optional<Text> name = statistics::expand_file_name(pattern, {1234, 7, {"node"}});
    REQUIRE(!name || name->back() == '\0');
    if (pattern.find('%') != std::string::npos) return;
    REQUIRE(name ? name->data() == pattern : pattern.size() >= Text().size());
}

}  // namespace

FUZZ_TARGET {
    const std::string_view text = as_text(input);
    const std::span<const Setting> table = setting_table();
    // Messages are rare, since the search for the nearest name is slow under instrumentation.
    if (!text.empty()) check_value(table[input[0] % table.size()], text.substr(1), input[0] >= 248);

    const std::string entry(text);
    check_number(entry);
    check_file_name(entry.substr(0, entry.find('\0')));
    const std::array<const char*, 2> environment{entry.c_str(), nullptr};
    const auto problem = setting_problem(text, parse_settings(environment.data()));
    REQUIRE(!problem || ((*problem)[0] != '\0' && problem->back() == '\0'));
}
