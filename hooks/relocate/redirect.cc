#include "hooks/relocate/redirect.h"

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "base/clock.h"
#include "elf/search_order.h"
#include "hooks/calls/functions.h"
#include "hooks/calls/host.h"

namespace pinmalloc::hooks {
namespace {

using elf::Reference;

// Lives for ever. Its strings follow it: the symbol, each spared name, and an empty one.
struct Redirection {
    Redirection* next = nullptr;
    void* replacement = nullptr;
    void* original = nullptr;

    const char* symbol() const { return reinterpret_cast<const char*>(this + 1); }

    bool spares(const char* path) const {
        const char* file = *path != '\0' ? basename(path) : program_invocation_short_name;
        for (const char* name = strchr(symbol(), '\0') + 1; *name != '\0';
             name += strlen(name) + 1) {
            const std::size_t length = strlen(name);
            const bool stem =
                strncmp(file, name, length) == 0 && (file[length] == '\0' || file[length] == '.');
            if (stem || strcmp(path, name) == 0) return true;
        }
        return false;
    }
};

// These change only while the loader rests.
constinit Redirection* oldest = nullptr;
constinit bool rebinds_interposers = false;
constinit bool took_unbound_slot = false;
constinit std::atomic<bool> listening{false};

void* newest_replacement(const elf::Image& image, const Reference& reference) {
    void* chosen = nullptr;
    for (const Redirection* each = oldest; each != nullptr; each = each->next) {
        if (!elf::same_name(reference.name, each->symbol()) || each->spares(image.path())) continue;
        // A pointer in the object's data is its own to change, and is taken only if it has not.
        const void* now = chosen != nullptr ? chosen : reference.target();
        if (reference.kind != Reference::data || now == each->original) chosen = each->replacement;
    }
    took_unbound_slot |= chosen != nullptr && image.is_unbound(reference);
    return chosen;
}

// For a reference that leads past our interposer, straight to libc.
void* interposer_for(const elf::Image& image, const Reference& reference) {
    const char* name = reference.name;
    void* const loader_hook = host.loader_hook(name);
    if (loader_hook == nullptr && (!rebinds_interposers || hooked_function(name) == nullptr))
        return nullptr;
    void* const libc = elf::libc_object().definition(name);
    if (image.is_unbound(reference) ? image.object().defines(name) : reference.target() != libc)
        return nullptr;
    void* const first = elf::first_definition(name);
    return first != libc ? first : loader_hook;
}

bool apply(const elf::Image& image) {
    return image.rebind([&](const Reference& reference) {
        void* const replacement = newest_replacement(image, reference);
        return replacement != nullptr ? replacement : interposer_for(image, reference);
    });
}

// Returns false if some slot cannot be written.
bool apply_now_and_later() {
    static constinit elf::ObjectListener listener{
        .on_object = [](const elf::Image& image) { apply(image); }, .prompt = true};
    bool complete = true;
    elf::for_each_image([&](const elf::Image& image) { complete &= apply(image); });
    if (!listening.exchange(true)) elf::listen(listener);
    return complete;
}

Redirection* make_redirection(const char* symbol, void* replacement, const char* const* spared) {
    Bytes size = sizeof(Redirection) + strlen(symbol) + 2;
    for (auto* name = spared; name != nullptr && *name != nullptr; ++name)
        size += strlen(*name) + 1;
    void* memory = calloc(1, size);
    if (memory == nullptr) return nullptr;
    auto* redirection = new (memory) Redirection{.replacement = replacement};
    char* text = stpcpy(reinterpret_cast<char*>(redirection + 1), symbol);
    for (auto* name = spared; name != nullptr && *name != nullptr; ++name) {
        if (**name != '\0') text = stpcpy(text + 1, *name);
    }
    return redirection;
}

// dlsym could answer with the replacement, or with the program's PLT entry, which leads there.
Failure find_original(Redirection& redirection) {
    const char* symbol = redirection.symbol();
    const elf::Object::Symbol* found = nullptr;
    elf::for_each_image([&](const elf::Image& image) {
        if (found != nullptr || image.is_kernels()) return;
        redirection.original = image.object().definition(symbol);
        if (redirection.original != redirection.replacement) found = image.object().symbol(symbol);
    });
    if (found == nullptr)
        return {ENOENT, "no loaded object defines this symbol, but as the replacement"};
    const unsigned type = ELF64_ST_TYPE(found->st_info);
    if (type == STT_OBJECT || type == STT_TLS) return {EINVAL, "this symbol is not a function"};
    return {};
}

// Redirections of one symbol form a chain. Returns the one in it with the same replacement.
Redirection* append(Redirection* added) {
    Redirection** link = &oldest;
    for (; *link != nullptr; link = &(*link)->next) {
        if (!elf::same_name((*link)->symbol(), added->symbol())) continue;
        if ((*link)->replacement == added->replacement) return *link;
        added->original = (*link)->replacement;
    }
    return *link = added;
}

}  // namespace

Failure redirect(const char* symbol, void* replacement, void** original,
                 const char* const* spared) {
    if (symbol == nullptr || *symbol == '\0') return {EINVAL, "the symbol has no name"};
    if (replacement == nullptr) return {EINVAL, "the replacement is NULL"};
    if (!elf::can_rebind) return {ENOTSUP, "relocations cannot be patched on this architecture"};
    if (elf::fully_static()) return {ENOTSUP, "a fully static program has no relocations to patch"};
    Redirection* const added = make_redirection(symbol, replacement, spared);
    if (added == nullptr) return {ENOMEM, "out of memory"};

    Failure failure;
    bool complete = true;
    bool may_be_undone = false;
    const Redirection* in_force = nullptr;
    elf::while_loader_rests([&] {
        if ((failure = find_original(*added))) return;
        in_force = append(added);
        if (original != nullptr) *original = in_force->original;
        took_unbound_slot = false;
        complete = apply_now_and_later();
        may_be_undone = took_unbound_slot;
    });
    if (in_force != added) free(added);
    if (failure) return failure;
    elf::keep_loaded(in_force->replacement);  // Slots will point at both for ever.
    elf::keep_loaded(in_force->original);
    if (may_be_undone) {
        // Another thread may be binding that slot just now, under no lock, and would undo our work.
        sleep_for(std::chrono::milliseconds(1));
        elf::while_loader_rests([&] { complete = apply_now_and_later(); });
    }
    if (!complete) return {EACCES, "some object's relocations cannot be made writable"};
    return {};
}

bool is_redirected(const char* symbol) {
    if (!listening) return false;
    bool found = false;
    elf::with_list_locked([&] {
        for (const Redirection* each = oldest; each != nullptr; each = each->next) {
            found = found || elf::same_name(each->symbol(), symbol);
        }
    });
    return found;
}

void start_rebinding() {
    elf::while_loader_rests([] {
        if (!std::exchange(rebinds_interposers, true)) apply_now_and_later();
    });
}

void listen_for_objects(elf::ObjectListener& listener) {
    if (!elf::interposes("dlopen")) elf::while_loader_rests(apply_now_and_later);
    elf::listen(listener);
}

}  // namespace pinmalloc::hooks
