#include "hooks/interpose/neighbours.h"

#include <cstddef>
#include <cstring>

#include "base/readable.h"
#include "elf/image.h"
#include "elf/new_objects.h"
#include "elf/search_order.h"
#include "hooks/calls/entry.h"
#include "hooks/calls/functions.h"
#include "hooks/calls/host.h"
#include "hooks/interpose/monitors.h"
#include "hooks/patch/machine.h"
#include "hooks/patch/patcher.h"

namespace pinmalloc::hooks {
namespace {

// The start of ucm_global_opts, in <ucm/api/ucm.h>.
struct UcxOptions {
    int log_level;
    int enable_events;
    enum { none, reloc, bistro } hook_mode;
};

bool is_ucx(const elf::Object& object) { return object.defines("ucm_set_event_handler"); }

// The options that this UCX is bound to: the program or libpinmalloc-ucm may define them too.
const UcxOptions* options_of(const elf::Object& ucx) {
    const std::optional<elf::Reference> bound = ucx.reference_to("ucm_global_opts");
    return static_cast<const UcxOptions*>(bound ? bound->target()
                                                : ucx.definition("ucm_global_opts"));
}

bool rewrites_relocations(const void* caller) {
    const std::optional<elf::Image> image = elf::image_at(caller);
    if (!image || !is_ucx(image->object())) return false;
    const UcxOptions* options = options_of(image->object());
    return options != nullptr && options->hook_mode == UcxOptions::reloc;
}

// clang-format off
constexpr std::array called_by_heap{
    "getauxval", "getenv", "getpagesize", "gnu_get_libc_version", "sched_getcpu", "sched_yield",
    "memchr", "memcmp", "memcpy", "memmove", "memset",
    "strchr", "strcmp", "strlen", "strncmp", "strrchr", "strstr",
    "pthread_key_create", "pthread_once", "pthread_setspecific",
    "pthread_mutex_consistent", "pthread_mutex_init", "pthread_mutex_lock", "pthread_mutex_trylock",
    "pthread_mutex_unlock", "pthread_mutexattr_init", "pthread_mutexattr_setrobust"};
// clang-format on

// The program's own functions stay, and libpthread's. So do those of the sanitizers and of DMTCP,
// which must see every lock.
bool belongs_to_tool(const void* function) {
    const std::optional<elf::Image> image = elf::image_at(function);
    return image && *image->path() != '\0' && !image->object().defines("__pthread_get_minstack") &&
           elf::first_definition("__sanitizer_set_report_path") == nullptr &&
           elf::first_definition("dmtcp_disable_ckpt") == nullptr;
}

std::optional<elf::Image> ucx_with_malloc() {
    const std::optional<elf::Reference> bound = elf::libc_object().reference_to("malloc");
    // Mostly known without the loader's lock.
    if (!bound || bound->target() == elf::own_object().definition("malloc")) return std::nullopt;
    const std::optional<elf::Image> image = elf::image_at(bound->target());
    return image && is_ucx(image->object()) ? image : std::nullopt;
}

}  // namespace

// Only in the shared library: the archive's slots are the program's too.
void bind_past_tools() {
    static constinit std::atomic<bool> done{false};
    if (done || !elf::interposes("dlclose")) return;
    const elf::Object libc = elf::libc_object();
    const std::optional<elf::Image> libc_image = elf::image_at(libc.definition("getpagesize"));
    const Range libc_pages = libc_image ? libc_image->range() : Range{};
    const auto choose = [&](const elf::Reference& each) -> void* {
        const bool may_be_wrapped =
            each.target() != nullptr && !libc_pages.contains(address_of(each.target()));
        if (!may_be_wrapped || !elf::is_among(called_by_heap, each.name)) return nullptr;
        void* const in_libc = libc.definition(each.name);
        return in_libc != each.target() && belongs_to_tool(each.target()) ? in_libc : nullptr;
    };
    if (const std::optional<elf::Image> self = elf::image_at(&done)) self->rebind(choose);
    done = true;
}

// Behind libc our interposers get no calls, and our dlsym corrects no answer. But a neighbour that
// was loaded along with us could still find them, so they are struck from our table of symbols.
void withdraw_if_late() {
    if (elf::fully_static() || elf::interposes("munmap")) return;
    const std::optional<elf::Image> self = elf::image_at(&functions);
    for (const Function& function : functions) {
        if (!self || !is_memory_call(function.number)) continue;
        const elf::Object::Symbol* symbol = self->object().symbol(function.name);
        if (symbol != nullptr) (void)self->store(address_of(&symbol->st_value), 0);
    }
}

bool is_neighbour(const elf::Object& object) {
    return is_ucx(object) || object.defines("opal_init_util") || object.defines("fi_getinfo");
}

bool others_listen() {
    static constinit std::atomic<bool> found{false};
    if (found || elf::fully_static()) return found;
    const elf::Object own = elf::own_object();
    for (const char* name : {"munmap", "madvise"}) {
        const void* in_libc = elf::libc_object().definition(name);
        const std::optional<elf::Reference> called = own.reference_to(name);
        if ((called && called->target() != own.definition(name)) ||
            elf::next_definition(name) != in_libc ||
            machine::starts_with_jump(Range::at(in_libc, 32))) {
            found = true;
        }
    }
    return found || has_monitors() || interceptor != nullptr;
}

void start_watching_for_rings() {
    static constinit elf::ObjectListener listener{.on_object = [](const elf::Image& image) {
        if (strstr(image.path(), "/liburing") != nullptr) host.note_event(Event::ring);
    }};
    elf::listen(listener);
}

bool ucx_serves_malloc() { return ucx_with_malloc().has_value(); }

std::size_t size_of_ucx_block(const void* block) {
    const auto* header = static_cast<const std::size_t*>(block) - 1;
    if (address_of(block) % alignof(std::max_align_t) != 0 || !is_readable(header)) return 0;
    const std::optional<elf::Image> ucx = ucx_with_malloc();
    void* function = ucx ? ucx->object().definition("ucm_dlmalloc_usable_size") : nullptr;
    return function != nullptr ? reinterpret_cast<std::size_t (*)(const void*)>(function)(block)
                               : 0;
}

void* answer_for_neighbour(const void* caller, const char* name, void* found) {
    void* const ours = elf::own_object().definition(name);
    // One that was loaded after libc finds nothing, and would then ask for the default, which is
    // ours.
    if (!rewrites_relocations(caller))
        return found == ours || found == nullptr ? elf::next_definition(name) : found;
    // In its `reloc` mode UCX takes every call away from us, and passes it on to this answer: all
    // but brk, which it makes itself, and dlopen.
    note_bypass(PINMALLOC_SEES_MAPPINGS);
    return ours;
}

}  // namespace pinmalloc::hooks
