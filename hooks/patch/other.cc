#if !defined(__x86_64__) && !defined(__aarch64__)
#include "hooks/patch/machine.h"

namespace pinmalloc::hooks::machine {

const bool supported = false;
const Bytes stub_reach = 0;

void* pinmalloc_wrap_dlopen(const void* /*file*/, const void* /*flags*/) { return nullptr; }
void* pinmalloc_wrap_dlsym(const void* /*handle*/, const void* /*name*/) { return nullptr; }
Address find_relay(Range /*code*/) { return 0; }
void* pinmalloc_call_via(Address /*relay*/, void* /*function*/, long /*first*/, long /*second*/) {
    return nullptr;
}
std::optional<Site> find_site(Range /*code*/, long /*number*/) { return {}; }
std::optional<Site> find_cancellable_site(Range /*code*/, long /*number*/) { return {}; }
bool starts_with_jump(Range /*code*/) { return false; }
void write_stub(Site /*site*/, Address /*stub*/) {}
bool divert(Site /*site*/, Address /*stub*/, int /*protection*/) { return false; }

}  // namespace pinmalloc::hooks::machine
#endif
