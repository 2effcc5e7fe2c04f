#include "tools/main/words.h"

#include "base/text.h"
#include "base/utf8.h"

namespace pinmalloc::tools {
namespace {

// With three digits.
std::string scaled(double value, double step, std::initializer_list<const char*> units) {
    const auto* unit = units.begin();
    for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= step;
    const int decimals = unit == units.begin() || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    return format_text("%.*f %s", decimals, value, *unit).data();
}

}  // namespace

std::string amount(std::uint64_t value, Unit unit) {
    if (value == 0 || unit == Unit::count) return std::to_string(value);
    return unit == Unit::bytes ? scaled(value, 1024, {"B", "KiB", "MiB", "GiB", "TiB", "PiB"})
                               : scaled(value, 1000, {"ns", "us", "ms", "s"});
}

std::string count_of(std::size_t count, const std::string& one, const std::string& many) {
    return std::to_string(count) + " " + (count == 1 ? one : many);
}

std::string join(const std::vector<std::string>& items, const char* separator, std::size_t most) {
    std::string text;
    for (std::size_t i = 0; i < std::min(items.size(), most); ++i)
        text += (i == 0 ? "" : separator) + items[i];
    if (items.size() > most) text += " and " + std::to_string(items.size() - most) + " more";
    return text;
}

std::string printable(std::string_view text) {
    std::string clean;
    for_each_character(text, [&](char32_t code, std::string_view bytes) {
        clean += is_control(code) ? "\ufffd" : bytes;
    });
    return clean;
}

std::string json_string(std::string_view text) {
    std::string json = "\"";
    for_each_character(text, [&](char32_t code, std::string_view bytes) {
        const bool plain = !is_control(code) && code != '"' && code != '\\';
        json += plain ? std::string(bytes) : format_text("\\u%04x", unsigned{code}).data();
    });
    return json + '"';
}

}  // namespace pinmalloc::tools
