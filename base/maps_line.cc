#include "base/maps_line.h"

#include <sys/sysmacros.h>

#include "base/text.h"

namespace pinmalloc {
namespace {

// Takes the text up to `separator`, or all that is left, off the front of `line`.
std::string_view take_field(std::string_view& line, char separator) {
    const std::string_view field(line.data(), std::min(line.find(separator), line.size()));
    line.remove_prefix(std::min(field.size() + 1, line.size()));
    return field;
}

bool take_number(std::string_view& line, char separator, unsigned base, std::uint64_t& value) {
    const std::string_view digits = take_field(line, separator);
    value = 0;
    for (const char character : digits) {
        const std::size_t digit = std::string_view("0123456789abcdef").find(character);
        if (digit >= base || __builtin_mul_overflow(value, base, &value) ||
            __builtin_add_overflow(value, digit, &value)) {
            return false;
        }
    }
    return !digits.empty();
}

}  // namespace

// 7f1c2a400000-7f1c2a500000 rw-s 00000000 00:01 32        /SYSV00000000 (deleted)
std::optional<Mapping> parse_maps_line(std::string_view line) {
    Mapping mapping;
    if (!take_number(line, '-', 16, mapping.range.begin) ||
        !take_number(line, ' ', 16, mapping.range.end) || mapping.range.empty()) {
        return {};
    }
    const std::string_view permissions = take_field(line, ' ');
    std::uint64_t major = 0;
    std::uint64_t minor = 0;
    if (permissions.size() != 4 || !take_number(line, ' ', 16, mapping.offset) ||
        !take_number(line, ':', 16, major) || !take_number(line, ' ', 16, minor) ||
        !take_number(line, ' ', 10, mapping.inode)) {
        return {};
    }
    while (line.starts_with(' ')) line.remove_prefix(1);
    mapping.path = line;
    mapping.readable = permissions[0] == 'r';
    mapping.executable = permissions[2] == 'x';
    mapping.shared = permissions.back() == 's';
    mapping.device = makedev(major, minor);
    mapping.system_v = major == 0 && has_prefix(line, "/SYSV");
    return mapping;
}

}  // namespace pinmalloc
