// Small files, read and written with raw system calls and no heap, so that malloc itself may do so.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace pinmalloc {

// As much as fits, followed by a null byte. Empty if the file cannot be read.
std::string_view read_start_of(const char* path, std::span<char> buffer);

// Collects text in `buffer`, and writes when that is full.
class Output {
  public:
    Output(int descriptor, std::span<char> buffer) : descriptor_(descriptor), buffer_(buffer) {}

    void put(std::string_view text);
    template <unsigned base>
    void put_number(std::uint64_t value) {
        static_assert(base == 10 || base == 16);
        std::array<char, 20> digits;
        char* first = digits.end();
        do {
            *--first = "0123456789abcdef"[value % base];
        } while ((value /= base) != 0);
        put({first, digits.end()});
    }
    // Up to the length of a Text.
    [[gnu::format(printf, 2, 3)]] void print(const char* format, ...);

    // Returns 0, or the errno value of the first write that failed.
    int flush();

  private:
    int descriptor_;
    std::span<char> buffer_;
    std::size_t used_ = 0;
    int error_ = 0;
};

}  // namespace pinmalloc
