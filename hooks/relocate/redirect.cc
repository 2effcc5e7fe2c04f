#include "hooks/relocate/redirect.h"

#include <dlfcn.h>

#include <atomic>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "base/clock.h"
#include "elf/image.h"
#include "elf/search_order.h"
#include "hooks/calls/names.h"
#include "hooks/patch/machine.h"

namespace pinmalloc::hooks {
namespace {

using machine::Slot;

// A reference from one object to a symbol.
struct Reference {
    const elf::Image& image;
    const char* name;
    Slot kind;
    Address slot;

    Address target() const { return __atomic_load_n(pointer_to<Address>(slot), __ATOMIC_RELAXED); }
    bool unbound() const { return kind == Slot::call && image.range().contains(target()); }
    bool point_at(Address function) const {
        return target() == function || image.store(slot, function);
    }
};

template <typename Visit>
void for_each_reference(const elf::Image& image, Visit visit) {
    image.object().for_each_reference([&](const char* name, const auto& relocation, Address slot) {
        const Slot kind = machine::slot_of(ELF64_R_TYPE(relocation.r_info));
        if (kind == Slot::other || relocation.r_addend != 0 || slot % sizeof(Address) != 0) return;
        visit(Reference{image, name, kind, slot});
    });
}

// Lives for ever. Its strings follow it: the symbol, each spared name, and an empty one.
struct Redirection {
    Redirection* next = nullptr;
    Address replacement = 0;
    Address original = 0;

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

    // A pointer in the object's data is its own to change, and is taken only if it has not.
    bool applies_to(const Reference& reference) const {
        return elf::same_name(reference.name, symbol()) && !spares(reference.image.path()) &&
               (reference.kind != Slot::data || reference.target() == original);
    }
};

// These change only while the loader rests.
constinit Redirection* oldest = nullptr;
constinit bool rebinds_interposers = false;
constinit std::atomic<bool> active{false};
constinit std::atomic<unsigned long long> objects_seen{0};

// Where we come behind libc or export no wrappers, only these two are taken, to hear of new
// objects.
void* loader_hook(const char* name) {
    if (elf::same_name(name, "dlopen"))
        return reinterpret_cast<void*>(machine::pinmalloc_wrap_dlopen);
    if (elf::same_name(name, "dlsym"))
        return reinterpret_cast<void*>(machine::pinmalloc_wrap_dlsym);
    return nullptr;
}

void rebind(const Reference& reference) {
    const char* name = reference.name;
    void* hook = loader_hook(name);
    if (hook == nullptr && !(rebinds_interposers && is_interposed(name))) return;
    void* const libc = elf::libc_object().definition(name);
    const bool past_us = reference.unbound() ? !reference.image.object().defines(name)
                                             : reference.target() == address_of(libc);
    if (void* first = elf::first_definition(name); first != libc) hook = first;
    if (past_us && hook != nullptr) reference.point_at(address_of(hook));
}

struct Progress {
    bool complete = true;
    bool took_unbound_slot = false;
};

// To the last `count` objects, since the loader appends new ones.
Progress apply_to_newest(unsigned long long count) {
    Progress progress;
    unsigned long long left = 0;
    elf::for_each_image([&](const elf::Image& /*image*/) { ++left; });
    elf::for_each_image([&](const elf::Image& image) {
        if (left-- > count) return;
        for_each_reference(image, [&](const Reference& reference) {
            const Redirection* newest = nullptr;
            for (const Redirection* each = oldest; each != nullptr; each = each->next) {
                if (!each->applies_to(reference)) continue;
                newest = each;
                if (reference.kind == Slot::data) reference.point_at(each->replacement);
            }
            if (newest == nullptr) return rebind(reference);
            progress.took_unbound_slot |= reference.unbound();
            progress.complete &= reference.point_at(newest->replacement);
        });
    });
    objects_seen = elf::objects_ever_loaded();
    return progress;
}

Progress apply_to_all() {
    active = true;
    return apply_to_newest(ULLONG_MAX);
}

Redirection* make_redirection(const char* symbol, void* replacement, const char* const* spared) {
    Bytes size = sizeof(Redirection) + strlen(symbol) + 2;
    for (auto* name = spared; name != nullptr && *name != nullptr; ++name)
        size += strlen(*name) + 1;
    void* memory = calloc(1, size);
    if (memory == nullptr) return nullptr;
    auto* redirection = new (memory) Redirection{.replacement = address_of(replacement)};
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
        redirection.original = address_of(image.object().definition(symbol));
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

// Slots will point at the function for ever.
void keep_loaded(Address function) {
    const std::optional<elf::Image> image = elf::image_at(pointer_to(function));
    if (!image || *image->path() == '\0') return;
    auto* open = reinterpret_cast<void* (*)(const char*, int)>(elf::next_definition("dlopen"));
    open(image->path(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

}  // namespace

Failure redirect(const char* symbol, void* replacement, void** original,
                 const char* const* spared) {
    if (symbol == nullptr || *symbol == '\0') return {EINVAL, "the symbol has no name"};
    if (replacement == nullptr) return {EINVAL, "the replacement is NULL"};
    if (!machine::supported) return {ENOTSUP, "relocations cannot be patched on this architecture"};
    if (elf::fully_static()) return {ENOTSUP, "a fully static program has no relocations to patch"};
    Redirection* const added = make_redirection(symbol, replacement, spared);
    if (added == nullptr) return {ENOMEM, "out of memory"};

    Failure failure;
    Progress progress;
    const Redirection* in_force = nullptr;
    elf::while_loader_rests([&] {
        if ((failure = find_original(*added))) return;
        in_force = append(added);
        if (original != nullptr) *original = pointer_to(in_force->original);
        progress = apply_to_all();
    });
    if (in_force != added) free(added);
    if (failure) return failure;
    keep_loaded(in_force->replacement);
    keep_loaded(in_force->original);
    if (progress.took_unbound_slot) {
        // Another thread may be binding that slot just now, under no lock, and would undo our work.
        sleep_for(std::chrono::milliseconds(1));
        elf::while_loader_rests([&] { progress = apply_to_all(); });
    }
    if (!progress.complete) return {EACCES, "some object's relocations cannot be made writable"};
    return {};
}

bool is_redirected(const char* symbol) {
    if (!active) return false;
    bool found = false;
    // For its lock alone.
    elf::for_each_image([&](const elf::Image& /*image*/) {
        for (const Redirection* each = oldest; each != nullptr; each = each->next) {
            found = found || elf::same_name(each->symbol(), symbol);
        }
    });
    return found;
}

void start_rebinding() {
    elf::while_loader_rests([] {
        if (std::exchange(rebinds_interposers, true)) return;
        apply_to_all();
    });
}

bool redirects_exist() { return active; }

void catch_up() {
    if (!active || elf::objects_ever_loaded() == objects_seen) return;
    elf::while_loader_rests([] { apply_to_newest(elf::objects_ever_loaded() - objects_seen); });
}

}  // namespace pinmalloc::hooks
