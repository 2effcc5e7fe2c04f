#include "elf/image.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "base/assert.h"
#include "base/raw_syscall.h"
#include "base/readable.h"
#include "elf/search_order.h"

namespace pinmalloc::elf {
namespace {

constinit pthread_mutex_t* list_lock = nullptr;
constinit const unsigned long long* loaders_count = nullptr;  // What dlpi_adds is a copy of.
constinit const char* half_unloaded = nullptr;                // An object's path.

// It is the one recursive mutex that this thread takes once more by entering dl_iterate_phdr again.
// Call this inside it.
bool is_list_lock(const volatile pthread_mutex_t& candidate, long own_id) {
    const volatile auto& state = candidate.__data;
    if (state.__kind != PTHREAD_MUTEX_RECURSIVE_NP || state.__owner != own_id) return false;
    const unsigned depth = state.__count;
    bool deeper = false;
    with_list_locked([&] { deeper = state.__count == depth + 1; });
    return deeper;
}

// With no lock. Nearly every object's pages begin with its headers.
std::optional<Image> find_image(const void* address) {
    FindObject* const find = lock_free_search();
    FoundObject found;
    if (find == nullptr || find(address, &found) != 0 || !is_readable(found.start)) return {};
    const ElfW(Ehdr)& head = *found.start;
    if (address_of(&head) % page_size() != 0 || memcmp(head.e_ident, ELFMAG, SELFMAG) != 0 ||
        head.e_phoff + head.e_phnum * sizeof(ElfW(Phdr)) > page_size()) {
        return {};
    }
    dl_phdr_info info{};
    info.dlpi_addr = found.map->l_addr;
    info.dlpi_name = found.map->l_name;
    info.dlpi_phdr = pointer_to<const ElfW(Phdr)>(address_of(&head) + head.e_phoff);
    info.dlpi_phnum = head.e_phnum;
    const Image image(info);
    // glibc too may count the gaps in the loader as the loader's.
    return image.contains(address_of(address)) ? std::optional(image) : std::nullopt;
}

}  // namespace

Object Image::object() const {
    for (const ElfW(Phdr) & header : headers_) {
        if (header.p_type != PT_DYNAMIC) continue;
        return {base_, pointer_to<const ElfW(Dyn)>(range_of(header).begin)};
    }
    return {base_, nullptr};
}

bool Image::is_kernels() const { return contains(getauxval(AT_SYSINFO_EHDR)); }

Range Image::range() const {
    Range all;
    for (const ElfW(Phdr) & header : headers_) {
        if (header.p_type == PT_LOAD) all = all.hull(range_of(header));
    }
    return all.whole_pages();
}

bool Image::contains(Address address) const {
    return std::ranges::any_of(headers_, [&](const ElfW(Phdr) & header) {
        return header.p_type == PT_LOAD && range_of(header).whole_pages().contains(address);
    });
}

// On AArch64 the loader guards the code of an object whose properties say that it is built for BTI.
int Image::code_protection() const {
#ifdef __aarch64__
    constexpr ElfW(Word) pt_gnu_property = 0x6474e553;
    constexpr std::uint32_t feature_1_and = 0xc0000000;
    constexpr unsigned long hwcap2_bti = 1 << 17;
    constexpr int prot_bti = 0x10;
    for (const ElfW(Phdr) & header : headers_) {
        if (header.p_type != pt_gnu_property || (getauxval(AT_HWCAP2) & hwcap2_bti) == 0) continue;
        // After the note's head and name, each property has a type, a size, and padded data.
        const Range note = range_of(header);
        for (Address at = note.begin + 16; at + 12 <= note.end;) {
            const auto* property = pointer_to<const std::uint32_t>(at);
            if (property[0] == feature_1_and && (property[2] & 1) != 0) return PROT_EXEC | prot_bti;
            at += 8 + align_up(property[1], 8);
        }
    }
#endif
    return PROT_EXEC;
}

int Image::protection_at(Address address) const {
    int protection = PROT_READ;
    for (const ElfW(Phdr) & header : headers_) {
        const Range range = range_of(header);
        const Range sealed{align_down(range.begin, page_size()),
                           align_down(range.end, page_size())};
        if (header.p_type == PT_GNU_RELRO && sealed.contains(address)) return PROT_READ;
        if (header.p_type != PT_LOAD || !range.contains(address)) continue;
        if ((header.p_flags & PF_W) != 0) protection |= PROT_WRITE;
        if ((header.p_flags & PF_X) != 0) protection |= code_protection();
    }
    return protection;
}

bool Image::store(Address address, Address value) const {
    PINMALLOC_ASSERT(address % sizeof value == 0 && contains(address));
    const int protection = protection_at(address);
    const auto protect = [&](int wanted) {
        return (protection & PROT_WRITE) != 0 ||
               raw_syscall(SYS_mprotect, align_down(address, page_size()), page_size(), wanted) ==
                   0;
    };
    if (!protect(protection | PROT_WRITE)) return false;
    __atomic_store_n(pointer_to<Address>(address), value, __ATOMIC_RELEASE);
    protect(protection);
    return true;
}

void iterate_headers(int (*callback)(dl_phdr_info*, std::size_t, void*), void* context) {
    using Iterate = decltype(&dl_iterate_phdr);
    static constinit std::atomic<Iterate> iterate{nullptr};
    if (iterate == nullptr) {
        void* const in_libc = libc_object().definition("dl_iterate_phdr");
        iterate = in_libc != nullptr ? reinterpret_cast<Iterate>(in_libc) : dl_iterate_phdr;
    }
    iterate.load()(callback, context);
}

void find_list_lock() {
    const long own_id = kernel(SYS_gettid);
    for_each_image([&](const Image& image) {
        const Range state = image.object().extent("_rtld_global");
        for (Address at = state.begin; at + sizeof *list_lock <= state.end; at += sizeof at) {
            if (is_list_lock(*pointer_to<pthread_mutex_t>(at), own_id))
                list_lock = pointer_to<pthread_mutex_t>(at);
        }
        if (!state.contains(address_of(list_lock))) return;
        // The count comes next, or from glibc 2.35 on after one more lock.
        for (const pthread_mutex_t* place : {list_lock + 1, list_lock + 2}) {
            const auto* count = reinterpret_cast<const unsigned long long*>(place);
            if (loaders_count == nullptr && *count == objects_ever_loaded()) loaders_count = count;
        }
    });
}

void unlock_list_in_child() {
    if (list_lock == nullptr || list_lock->__data.__lock == 0) return;
    *list_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    iterate_headers(
        [](dl_phdr_info* info, std::size_t /*size*/, void* /*context*/) {
            if (!is_readable(info->dlpi_phdr)) half_unloaded = info->dlpi_name;
            return 0;
        },
        nullptr);
}

bool is_half_unloaded(const dl_phdr_info& info) { return info.dlpi_name == half_unloaded; }

FindObject* lock_free_search() {
    static constinit std::atomic<void*> known{&known};
    if (known == &known) known = libc_object().definition("_dl_find_object");
    return reinterpret_cast<FindObject*>(known.load());
}

std::optional<Image> image_at(const void* address) {
    std::optional<Image> found = find_image(address);
    if (found || address == nullptr) return found;
    for_each_image([&](const Image& image) {
        if (!found && image.contains(address_of(address))) found = image;
    });
    return found;
}

void keep_loaded(const void* address) {
    const std::optional<Image> image = image_at(address);
    // dlopen waits for the loader, so it is spared where it would change nothing.
    if (!image || *image->path() == '\0' || image->object().is_never_unloaded()) return;
    auto* const open = reinterpret_cast<void* (*)(const char*, int)>(next_definition("dlopen"));
    if (open != nullptr) open(image->path(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

unsigned long long objects_ever_loaded() {
    if (loaders_count != nullptr) return __atomic_load_n(loaders_count, __ATOMIC_ACQUIRE);
    unsigned long long count = 0;
    iterate_headers(
        [](dl_phdr_info* info, std::size_t /*size*/, void* result) {
            *static_cast<unsigned long long*>(result) = info->dlpi_adds;
            return 1;
        },
        &count);
    return count;
}

// dladdr takes the lock that dlopen holds throughout, and leaves dlerror alone.
void wait_for_loader() {
    Dl_info unused;
    dladdr(nullptr, &unused);
}

}  // namespace pinmalloc::elf
