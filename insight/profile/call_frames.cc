// The format is that of DWARF 5, section 6.4, with the changes of the Linux Standard Base.
#include "insight/profile/call_frames.h"

#include <array>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>

namespace pinmalloc::profile {
namespace {

// DWARF's numbers for sp, fp and the return address.
#if defined(__x86_64__)
constexpr std::array<std::uint64_t, 3> register_numbers{7, 6, 16};
#elif defined(__aarch64__)
constexpr std::array<std::uint64_t, 3> register_numbers{31, 29, 30};
#else  // RISC-V's. Other machines do not unwind.
constexpr std::array<std::uint64_t, 3> register_numbers{2, 8, 1};
#endif

Register register_of(std::uint64_t number) {
    if (number == register_numbers[0]) return Register::sp;
    if (number == register_numbers[1]) return Register::fp;
    return number == register_numbers[2] ? Register::link : Register::unknown;
}

struct Cursor {
    Address at;

    template <typename T>
    T take() {
        T value;
        memcpy(&value, pointer_to(at), sizeof value);
        at += sizeof value;
        return value;
    }
    std::uint8_t byte() { return take<std::uint8_t>(); }

    // LEB128.
    std::uint64_t number(bool is_signed = false) {
        std::uint64_t value = 0;
        for (unsigned shift = 0; shift < 64; shift += 7) {
            const std::uint64_t part = byte();
            value |= (part & 0x7f) << shift;
            if ((part & 0x80) != 0) continue;
            const bool negative = is_signed && (part & 0x40) != 0;
            return negative ? value | ~std::uint64_t{0x7f} << shift : value;
        }
        return value;
    }
    std::int64_t signed_number() { return static_cast<std::int64_t>(number(true)); }

    // In one of the DW_EH_PE encodings, without the base that it may be relative to.
    std::uint64_t encoded(std::uint8_t encoding) {
        switch (encoding & 7) {
            case 1: return number();
            case 2: return take<std::uint16_t>();
            case 3: return take<std::uint32_t>();
            default: return take<std::uint64_t>();
        }
    }

    // What follows a length, which the cursor skips.
    Range block(Bytes length) { return Range::at(std::exchange(at, at + length), length); }
};

// The common information entry, which many functions share.
struct Common {
    explicit Common(Address entry) {
        Cursor cursor{entry};
        const Bytes length = cursor.take<std::uint32_t>();
        const Address end = cursor.at + length;
        cursor.at += 5;  // Its id and version.
        const std::string_view augmentation = pointer_to<const char>(cursor.at);
        cursor.at += augmentation.size() + 1;
        code_factor = cursor.number();
        data_factor = cursor.signed_number();
        cursor.number();  // The return address's register, which is always the usual one.
        has_augmentation = !augmentation.empty() && augmentation[0] == 'z';
        Cursor data{has_augmentation ? cursor.block(cursor.number()).begin : 0};
        for (const char letter : has_augmentation ? augmentation : "") {
            if (letter == 'R') encoding = data.byte();
            if (letter == 'P') data.encoded(data.byte());
            if (letter == 'L') data.byte();
            if (letter == 'S') is_signal_frame = true;
        }
        instructions = {cursor.at, end};
    }

    std::uint64_t code_factor;
    std::int64_t data_factor;
    bool has_augmentation;
    bool is_signal_frame = false;
    std::uint8_t encoding = 0;
    Range instructions;
};

// Runs the instructions that build a function's table of rules, up to the row of one address.
class Interpreter {
  public:
    Interpreter(const Common& common, Bytes wanted) : common_(common), wanted_(wanted) {
        rule_.is_signal_frame = common.is_signal_frame;
        run(common.instructions);
        initial_ = rule_;
    }

    UnwindRule run(Range instructions) {
        code_.at = instructions.begin;
        while (code_.at < instructions.end && reached_ <= wanted_) {
            if (!step(code_.byte())) return {};
        }
        return rule_;
    }

  private:
    // The DW_CFA_* codes. The first three hold an operand in their low six bits.
    // clang-format off
    enum Code : std::uint8_t {
        advance_loc = 0x40, offset = 0x80, restore = 0xc0,
        nop = 0, advance_loc1 = 2, advance_loc2, advance_loc4, offset_extended, restore_extended,
        undefined, same_value, in_register, remember_state, restore_state, def_cfa,
        def_cfa_register, def_cfa_offset, def_cfa_expression, expression, offset_extended_sf,
        def_cfa_sf, def_cfa_offset_sf, val_offset, val_offset_sf, val_expression,
        negate_ra_state = 0x2d, args_size,
    };
    // clang-format on

    // False for a code that is not understood.
    bool step(std::uint8_t code) {
        const bool has_operand = (code & 0xc0) != 0;
        const auto operand = [&] { return has_operand ? code & 0x3fU : code_.number(); };
        switch (has_operand ? code & 0xc0 : code) {
            case advance_loc: return advance(operand());
            case advance_loc1: return advance(code_.byte());
            case advance_loc2: return advance(code_.take<std::uint16_t>());
            case advance_loc4: return advance(code_.take<std::uint32_t>());
            case remember_state:
                if (depth_ == remembered_.size()) return false;
                remembered_[depth_++] = rule_;
                return true;
            case restore_state:
                if (depth_ == 0) return false;
                rule_ = remembered_[--depth_];
                return true;
            case def_cfa:
            case def_cfa_sf: rule_.cfa = {register_of(code_.number())}; [[fallthrough]];
            case def_cfa_offset:
            case def_cfa_offset_sf:
                rule_.cfa.offset = code == def_cfa || code == def_cfa_offset
                                       ? static_cast<std::int32_t>(code_.number())
                                       : factored(true);
                return true;
            case def_cfa_register:
                rule_.cfa = {register_of(code_.number()), false, rule_.cfa.offset};
                return true;
            case def_cfa_expression: rule_.cfa = take_expression(); return true;
            case args_size: code_.number(); return true;
            case nop:
            case negate_ra_state: return true;
            default: return describe(operand(), has_operand ? code & 0xc0 : code);
        }
    }

    // The codes that say where one register is.
    bool describe(std::uint64_t number, std::uint8_t code) {
        const Register which = register_of(number);
        Recipe recipe;
        switch (code) {
            case offset:
            case offset_extended: recipe = {Register::cfa, true, factored(false)}; break;
            case offset_extended_sf: recipe = {Register::cfa, true, factored(true)}; break;
            case val_offset:
            case val_offset_sf:
                recipe = {Register::cfa, false, factored(code != val_offset)};
                break;
            case restore:
            case restore_extended:
                recipe = which == Register::fp ? initial_.fp : initial_.return_address;
                break;
            case undefined: break;
            case same_value: recipe = {which}; break;
            case in_register: recipe = {register_of(code_.number())}; break;
            case val_expression: recipe = take_expression(); break;
            case expression:
                recipe = take_expression();
                if (std::exchange(recipe.loads, true)) recipe = {};
                break;
            default: return false;
        }
        if (which == Register::fp) rule_.fp = recipe;
        if (which == Register::link) rule_.return_address = recipe;
        return true;
    }

    bool advance(std::uint64_t steps) {
        reached_ += steps * common_.code_factor;
        return true;
    }

    std::int32_t factored(bool is_signed) {
        return static_cast<std::int32_t>(code_.number(is_signed) * common_.data_factor);
    }

    // Only a register plus an offset, with or without a load. Compilers need no more for a function
    // that realigns its stack, nor libc for a signal's frame.
    Recipe take_expression() {
        constexpr unsigned first_base_register = 0x70;
        constexpr unsigned dereference = 0x06;
        const Range text = code_.block(code_.number());
        Cursor cursor{text.begin};
        Recipe recipe{register_of(cursor.byte() - first_base_register)};
        if (recipe.base == Register::unknown) return {};
        recipe.offset = static_cast<std::int32_t>(cursor.signed_number());
        if (cursor.at == text.end) return recipe;
        recipe.loads = true;
        return cursor.byte() == dereference && cursor.at == text.end ? recipe : Recipe{};
    }

    const Common& common_;
    Bytes wanted_;  // These two count from the function's start.
    Bytes reached_ = 0;
    Cursor code_{};
    UnwindRule rule_;
    UnwindRule initial_;
    std::array<UnwindRule, 4> remembered_;
    std::size_t depth_ = 0;
};

// Every linker writes the index in these encodings. Its offsets count from its own start.
struct Index {
    static constexpr std::array<std::uint8_t, 4> usual_format{1, 0x1b, 0x03, 0x3b};

    struct Entry {
        std::int32_t function;
        std::int32_t description;
    };

    std::array<std::uint8_t, 4> format;
    std::int32_t section;
    std::uint32_t count;
};

}  // namespace

UnwindRule unwind_rule_at(Address index, Address instruction) {
    const Index* header = pointer_to<const Index>(index);
    if (header == nullptr || header->format != Index::usual_format) return {};
    const std::span entries(pointer_to<const Index::Entry>(index + sizeof(Index)), header->count);
    const auto after = std::ranges::partition_point(
        entries, [&](const Index::Entry& entry) { return index + entry.function <= instruction; });
    if (after == entries.begin()) return {};
    const Bytes within = instruction - (index + after[-1].function);

    Cursor cursor{index + after[-1].description};
    const Bytes length = cursor.take<std::uint32_t>();
    const Address start = cursor.at;
    if (length == UINT32_MAX) return {};  // The 64-bit format, which no compiler uses here.
    const Common common(start - cursor.take<std::uint32_t>());
    cursor.encoded(common.encoding);  // The function's address, again.
    if (within >= cursor.encoded(common.encoding)) return {};
    if (common.has_augmentation) cursor.block(cursor.number());
    return Interpreter(common, within).run({cursor.at, start + length});
}

}  // namespace pinmalloc::profile
