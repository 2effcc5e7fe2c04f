// The kinds of value that a setting can have: what each accepts, and how it is parsed and shown.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "base/setting_values.h"
#include "base/text.h"

namespace pinmalloc {

enum class Switch : unsigned char { automatic, on, off };
enum class StatsFormat : unsigned char { automatic, off, on, text, json };

namespace kind {

struct Boolean {
    static constexpr const char* accepts = "on or off";
    static constexpr auto parse = parse_boolean;
    static Text show(bool value) { return format_text("%s", value ? "on" : "off"); }
};

struct Count {
    static constexpr const char* accepts = "a number, or unlimited";
    static constexpr auto parse = parse_count;
    static Text show(std::size_t value) {
        return value == unlimited ? Text{"unlimited"} : format_text("%zu", value);
    }
};

struct Size {
    static constexpr const char* accepts = "a size such as 64M, or unlimited";
    static constexpr auto parse = parse_size;
    static Text show(Bytes value) {
        for (int power = 4; power > 0; --power) {
            const auto unit = std::uint64_t{1} << (10 * power);
            if (value == 0 || value % unit != 0) continue;
            return format_text("%zu%c", static_cast<Bytes>(value / unit), " KMGT"[power]);
        }
        return Count::show(value);
    }
};

struct AutoOnOff {
    static constexpr const char* accepts = "auto, on or off";
    static std::optional<Switch> parse(std::string_view text) {
        if (is_word(text, "auto")) return Switch::automatic;
        if (const auto on = parse_boolean(text)) return *on ? Switch::on : Switch::off;
        return std::nullopt;
    }
    static Text show(Switch value) {
        return value == Switch::automatic ? Text{"auto"} : Boolean::show(value == Switch::on);
    }
};

struct Format {
    static constexpr const char* accepts = "auto, off, on, text or json";
    static constexpr std::array names{"auto", "off", "on", "text", "json"};
    static std::optional<StatsFormat> parse(std::string_view text) {
        for (std::size_t i = 0; i < names.size(); ++i) {
            if (is_word(text, names[i])) return static_cast<StatsFormat>(i);
        }
        if (const auto on = parse_boolean(text)) return *on ? StatsFormat::on : StatsFormat::off;
        return std::nullopt;
    }
    static Text show(StatsFormat value) {
        return format_text("%s", names[static_cast<std::size_t>(value)]);
    }
};

struct Signal {
    static constexpr const char* accepts =
        "a signal that can be handled, such as USR2 or RTMIN+3, or none";
    static constexpr auto parse = parse_signal;
    static Text show(int value) { return value == 0 ? Text{"none"} : format_text("%d", value); }
};

// Copied, since programs overwrite their environment to change their title.
struct Path {
    static constexpr const char* accepts = "a path of up to 1023 bytes";
    static std::optional<Text> parse(std::string_view text) {
        Text path{};
        if (text.size() >= path.size()) return std::nullopt;
        std::ranges::copy(text, path.begin());
        return path;
    }
    static Text show(const Text& value) { return value[0] == '\0' ? Text{"none"} : value; }
};

}  // namespace kind
}  // namespace pinmalloc
