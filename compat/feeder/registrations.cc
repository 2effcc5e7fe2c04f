#include "compat/feeder/registrations.h"

#include <array>

#include "base/tally.h"

namespace pinmalloc::feeder {
namespace {

// None of these functions has more than six arguments, and each of those fits a register.
using Register = void*(long, long, long, long, long, long);

template <std::size_t index>
void* count_and_register(long a, long b, long c, long d, long e, long f);

struct Function {
    const char* name;
    Register* counting;
    std::atomic<void*> original{nullptr};
};

constinit std::array<Function, 6> functions{{{"ibv_reg_mr", count_and_register<0>},
                                             {"ibv_reg_mr_iova", count_and_register<1>},
                                             {"ibv_reg_mr_iova2", count_and_register<2>},
                                             {"ibv_reg_mr_ex", count_and_register<3>},
                                             {"ibv_reg_buf_mr", count_and_register<4>},
                                             {"ibv_reg_dmabuf_mr", count_and_register<5>}}};

template <std::size_t index>
void* count_and_register(long a, long b, long c, long d, long e, long f) {
    ++process_tally.verbs_registrations;
    return reinterpret_cast<Register*>(functions[index].original.load())(a, b, c, d, e, f);
}

// Null if there are several: a shim's, or a second copy's. A count must not change who is called.
void* sole_definition(const char* name) {
    void* found = nullptr;
    std::size_t count = 0;
    elf::for_each_image([&](const elf::Image& image) {
        if (void* definition = image.object().definition(name)) found = definition, ++count;
    });
    return count == 1 ? found : nullptr;
}

}  // namespace

void count_registrations_by(const elf::Image& image) {
    // In libibverbs these functions call each other.
    if (image.object().defines(functions[0].name)) return;
    image.rebind([&](const elf::Reference& reference) -> void* {
        for (Function& function : functions) {
            if (!elf::same_name(reference.name, function.name)) continue;
            void* const original = sole_definition(function.name);
            if (original == nullptr ||
                (!image.is_unbound(reference) && reference.target() != original)) {
                return nullptr;
            }
            function.original = original;
            return reinterpret_cast<void*>(function.counting);
        }
        return nullptr;
    });
}

}  // namespace pinmalloc::feeder
