// Values as people type them. These functions are pure: blanks around a value and its case do not
// matter, and anything that they cannot represent exactly as meant gives nullopt.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/units.h"

namespace pinmalloc {

constexpr std::size_t unlimited = SIZE_MAX;

// Ignores blanks around `text`, and the case of ASCII letters.
bool is_word(std::string_view text, std::string_view word);

// 1, on, yes, true; 0, off, no, false.
std::optional<bool> parse_boolean(std::string_view text);

// 1000, or "unlimited" (also inf, infinity and -1).
std::optional<std::size_t> parse_count(std::string_view text);

// 4096, 64M, 64 MB, 1.5 GiB, or "unlimited". Every unit is a power of 1024. A fraction of a byte is
// dropped.
std::optional<Bytes> parse_size(std::string_view text);

// USR2, SIGUSR2, 12 or RTMIN+3; "none" and "off" are 0. Not one that cannot be handled, nor one
// that tells of a fault or a child.
std::optional<int> parse_signal(std::string_view text);

}  // namespace pinmalloc
