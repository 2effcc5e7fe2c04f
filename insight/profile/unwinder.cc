#include "insight/profile/unwinder.h"

#include <optional>

#include "base/readable.h"

namespace pinmalloc::profile {
namespace {

constexpr std::size_t most_own_frames = 16;
// Pointer authentication signs a return address in the bits above.
constexpr Address address_bits = (Address{1} << 48) - 1;

// The registers of one frame after another.
class Walk {
  public:
    // At the place to which it is inlined.
    [[gnu::always_inline]] explicit Walk(ReadablePages& readable) : readable_(readable) {
        [[maybe_unused]] Address& sp = (*this)[Register::sp];
        [[maybe_unused]] Address& fp = (*this)[Register::fp];
        [[maybe_unused]] Address& link = (*this)[Register::link];
#if defined(__x86_64__)
        asm volatile("mov %%rbp, %2; mov %%rsp, %1; lea 0(%%rip), %0"
                     : "=a"(pc), "=c"(sp), "=d"(fp));
#elif defined(__aarch64__)
        asm volatile("str x29, %2; str x30, %3; mov %1, sp; adr %0, ."
                     : "=r"(pc), "=r"(sp), "=m"(fp), "=m"(link));
#elif defined(__riscv)
        asm volatile("sd s0, %2; sd ra, %3; mv %1, sp; auipc %0, 0"
                     : "=r"(pc), "=r"(sp), "=m"(fp), "=m"(link));
#endif
    }

    // False at the outermost frame, or where the rule makes no sense.
    bool step(const UnwindRule& rule) {
        const std::optional<Address> cfa = follow(rule.cfa);
        // A signal handler may have a stack of its own.
        if (!cfa || (*cfa < (*this)[Register::sp] && !rule.is_signal_frame)) return false;
        (*this)[Register::cfa] = *cfa;
        pc = follow(rule.return_address).value_or(0) & address_bits;
        (*this)[Register::fp] = follow(rule.fp).value_or(0);
        (*this)[Register::sp] = *cfa;
        (*this)[Register::link] = 0;
        if (pc == 0) return false;
        // A return address lies after its instruction, and the place of an interruption before it.
        if (rule.is_signal_frame) ++pc;
        return true;
    }

    Address pc = 0;

  private:
    Address& operator[](Register which) { return registers_[static_cast<std::size_t>(which)]; }

    std::optional<Address> follow(Recipe recipe) {
        if (recipe.base == Register::unknown) return std::nullopt;
        const Address address = (*this)[recipe.base] + recipe.offset;
        if (!recipe.loads) return address;
        if (address % sizeof(Address) != 0 || !readable_.hold(address)) return std::nullopt;
        return *pointer_to<const Address>(address);
    }

    std::array<Address, static_cast<std::size_t>(Register::count)> registers_{};
    ReadablePages& readable_;
};

}  // namespace

bool ReadablePages::hold(Address address) {
    const Address page = align_down(address, 4_KiB);
    Address& known = pages_[page / 4_KiB % pages_.size()];
    if (known != page && is_readable(pointer_to(page))) known = page;
    return known == page && page != 0;
}

void ReadablePages::forget(Range released) {
    std::ranges::replace_if(
        pages_, [&](Address page) { return released.contains(page); }, 0);
}

void Unwinder::forget(Range released) {
    if (objects_.forget(released)) ++generation_;
    readable_.forget(released);
}

const Stack& Unwinder::unwind(const void* first) {
    stack_.depth = 0;
    last_object_ = nullptr;
    Walk walk(readable_);
    for (std::size_t skipped = 0; stack_.depth < stack_.room.size() && skipped < most_own_frames;) {
        const Place& place = place_of(walk.pc);
        if (stack_.depth != 0 || first == nullptr || walk.pc == address_of(first)) {
            stack_.room[stack_.depth++] = walk.pc + place.shift;
        } else {
            ++skipped;
        }
        if (!walk.step(place.rule)) break;
    }
    if (stack_.depth == 0)
        stack_.room[stack_.depth++] = address_of(first) + place_of(address_of(first)).shift;
    return stack_;
}

const Unwinder::Place& Unwinder::place_of(Address return_address) {
    Place& place = places_[(return_address * 0x9e3779b97f4a7c15 >> 32) % places_.size()];
    if (place.return_address == return_address && place.generation == generation_) return place;
    place = {return_address, 0, generation_, {}};
    if (last_object_ == nullptr || !last_object_->code.contains(return_address - 1))
        last_object_ = objects_.at(return_address - 1);
    if (const Object* object = last_object_) {
        place.shift = object->shift;
        place.rule = unwind_rule_at(object->frame_index, return_address - 1);
    }
    return place;
}

}  // namespace pinmalloc::profile
