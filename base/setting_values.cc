#include "base/setting_values.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <initializer_list>

namespace pinmalloc {
namespace {

// <cctype> follows the locale, and is not ready at the first malloc.
bool is_blank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

std::string_view trim(std::string_view text) {
    while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
    return text;
}

bool is_any_of(std::string_view text, std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(words, [&](std::string_view word) { return is_word(text, word); });
}

bool means_unlimited(std::string_view text) {
    return is_any_of(text, {"unlimited", "inf", "infinity", "-1"});
}

std::string_view take_digits(std::string_view& text) {
    const std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_digit));
    text.remove_prefix(digits.size());
    return digits;
}

std::optional<std::size_t> value_of(std::string_view digits) {
    std::size_t value = 0;
    for (const char digit : digits) {
        if (__builtin_mul_overflow(value, 10, &value)) return std::nullopt;
        if (__builtin_add_overflow(value, digit - '0', &value)) return std::nullopt;
    }
    return value;
}

std::optional<Bytes> parse_unit(std::string_view text) {
    if (is_any_of(text, {"", "b", "byte", "bytes"})) return 1;
    const std::size_t index = std::string_view("kmgt").find(lower(text.front()));
    text.remove_prefix(1);
    if (index == std::string_view::npos || !is_any_of(text, {"", "b", "i", "ib"})) {
        return std::nullopt;
    }
    const std::uint64_t unit = std::uint64_t{1024} << (10 * index);
    return unit <= SIZE_MAX ? std::optional<Bytes>(unit) : std::nullopt;
}

// 0.`digits` of `unit`, rounded down.
Bytes fraction_of(Bytes unit, std::string_view digits) {
    std::uint64_t part = 0;
    for (; !digits.empty(); digits.remove_suffix(1)) {
        part = (part + std::uint64_t{unit} * (digits.back() - '0')) / 10;
    }
    return part;
}

}  // namespace

bool is_word(std::string_view text, std::string_view word) {
    return std::ranges::equal(trim(text), word, {}, lower, lower);
}

std::optional<bool> parse_boolean(std::string_view text) {
    if (is_any_of(text, {"1", "on", "yes", "y", "true"})) return true;
    if (is_any_of(text, {"0", "off", "no", "n", "false"})) return false;
    return std::nullopt;
}

std::optional<std::size_t> parse_count(std::string_view text) {
    if (means_unlimited(text)) return unlimited;
    text = trim(text);
    const std::string_view digits = take_digits(text);
    return digits.empty() || !text.empty() ? std::nullopt : value_of(digits);
}

std::optional<Bytes> parse_size(std::string_view text) {
    if (means_unlimited(text)) return unlimited;
    text = trim(text);
    const std::string_view whole = take_digits(text);
    std::string_view fraction;
    if (text.starts_with('.')) {
        text.remove_prefix(1);
        fraction = take_digits(text);
    }
    if (whole.empty() && fraction.empty()) return std::nullopt;

    const std::optional<std::size_t> count = value_of(whole);
    const std::optional<Bytes> unit = parse_unit(trim(text));
    if (!count || !unit) return std::nullopt;
    if (*unit == 1 && !fraction.empty()) return std::nullopt;  // "1.5" has lost its unit.
    Bytes size = 0;
    if (__builtin_mul_overflow(*count, *unit, &size)) return std::nullopt;
    return size + fraction_of(*unit, fraction);
}

std::optional<int> parse_signal(std::string_view text) {
    constexpr auto named = std::to_array<std::pair<std::string_view, int>>({{"none", 0},
                                                                            {"off", 0},
                                                                            {"usr1", SIGUSR1},
                                                                            {"usr2", SIGUSR2},
                                                                            {"hup", SIGHUP},
                                                                            {"int", SIGINT},
                                                                            {"quit", SIGQUIT},
                                                                            {"term", SIGTERM},
                                                                            {"alrm", SIGALRM},
                                                                            {"vtalrm", SIGVTALRM},
                                                                            {"prof", SIGPROF},
                                                                            {"urg", SIGURG},
                                                                            {"winch", SIGWINCH},
                                                                            {"xcpu", SIGXCPU},
                                                                            {"io", SIGIO},
                                                                            {"pwr", SIGPWR},
                                                                            {"cont", SIGCONT},
                                                                            {"tstp", SIGTSTP}});
    const auto take = [&](std::string_view word) {
        const bool found = text.size() >= word.size() && is_word({text.data(), word.size()}, word);
        if (found) text.remove_prefix(word.size());
        return found;
    };
    text = trim(text);
    take("sig");
    const bool up = take("rtmin");
    const bool down = !up && take("rtmax");
    const bool real_time = up || down;
    if (real_time && !text.empty() && !take(up ? "+" : "-")) return std::nullopt;
    const std::optional<std::size_t> count = real_time && text.empty() ? 0 : parse_count(text);
    for (const auto& [name, number] : named) {
        if (!real_time && (is_word(text, name) || count == std::size_t(number))) return number;
    }
    if (!count || *count > std::size_t(SIGRTMAX)) return std::nullopt;
    const int given = static_cast<int>(*count);
    const int number = up ? SIGRTMIN + given : down ? SIGRTMAX - given : given;
    return number >= SIGRTMIN && number <= SIGRTMAX ? std::optional(number) : std::nullopt;
}

}  // namespace pinmalloc
