// A plug-in whose new fails. It needs no more of a run time than the ABI's part.
#include <cstring>
#include <new>

namespace {

int handler_calls = 0;
volatile std::size_t impossible = std::size_t{1} << 61;

template <typename... Form>
bool fails_properly(Form... form) {
    handler_calls = 0;
    std::set_new_handler([] {
        ++handler_calls;
        std::set_new_handler(nullptr);
    });
    try {
        void* volatile block = operator new(impossible, form...);
        return block == nullptr && handler_calls == 1;
    } catch (const std::bad_alloc& error) {
        return strcmp(error.what(), "std::bad_alloc") == 0 && handler_calls == 1;
    }
}

}  // namespace

extern "C" int run() {
    return fails_properly() && fails_properly(std::align_val_t{64}) && fails_properly(std::nothrow)
               ? 0
               : 1;
}
