// Names from users' files and symbols are bytes, but JSON and HTML must be UTF-8.
#pragma once

#include <bit>
#include <string_view>

namespace pinmalloc {

// Calls `visit(char32_t code, std::string_view bytes)` for each character. A byte that is part of
// none becomes the replacement character. mbrtowc would depend on the program's locale.
template <typename Visit>
void for_each_character(std::string_view text, Visit visit) {
    while (!text.empty()) {
        const auto lead = static_cast<unsigned char>(text[0]);
        const std::size_t ones = std::countl_one(lead);
        const std::size_t length = ones == 0 ? 1 : ones;
        bool valid = ones != 1 && length <= 4 && length <= text.size();
        char32_t code = lead & (0x7f >> ones);
        for (std::size_t i = 1; valid && i < length; ++i) {
            valid = (text[i] & 0xc0) == 0x80;
            code = code << 6 | (text[i] & 0x3f);
        }
        const std::size_t shortest = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
        valid &= length == shortest && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
        valid ? visit(code, std::string_view(text.data(), length)) : visit(U'\ufffd', "\ufffd");
        text.remove_prefix(valid ? length : 1);
    }
}

// One that a terminal would obey, and not show.
constexpr bool is_control(char32_t code) { return code < 0x20 || (code >= 0x7f && code < 0xa0); }

}  // namespace pinmalloc
