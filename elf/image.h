// The segments of each loaded object. Allocates nothing, but takes the loader's lock.
#pragma once

#include <link.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "elf/object.h"

namespace pinmalloc::elf {

// Valid for as long as the object stays loaded.
class Image {
  public:
    explicit Image(const dl_phdr_info& info)
        : base_(info.dlpi_addr), path_(info.dlpi_name), headers_(info.dlpi_phdr, info.dlpi_phnum) {}

    // Empty for the main program.
    const char* path() const { return path_; }
    Object object() const;

    // The vDSO, which has some of libc's names with other conventions.
    bool is_kernels() const;

    // The pages that unloading it would unmap. In the program and the loader, which the kernel
    // maps, other objects may lie between the segments.
    Range range() const;
    // Whether the address is on a page of one of its segments.
    bool contains(Address address) const;

    // Calls `visit(Range)` for each readable segment that has this PF_* flag.
    template <typename Visit>
    void for_each_segment(unsigned flag, Visit visit) const {
        for (const ElfW(Phdr) & header : headers_) {
            const bool wanted = (header.p_flags & (PF_R | flag)) == (PF_R | flag);
            if (header.p_type == PT_LOAD && wanted) visit(range_of(header));
        }
    }

    // The same for each readable segment that cannot be written.
    template <typename Visit>
    void for_each_constant_segment(Visit visit) const {
        for (const ElfW(Phdr) & header : headers_) {
            const bool constant = (header.p_flags & (PF_R | PF_W)) == PF_R;
            if (header.p_type == PT_LOAD && constant) visit(range_of(header));
        }
    }

    // The PROT_* flags that the loader has left there.
    int protection_at(Address address) const;

    // Stores an aligned word, even in a page that the loader has made read-only.
    [[nodiscard]] bool store(Address address, Address value) const;

    // Has every later look-up of one of its symbols give `target`, which may lie anywhere.
    [[nodiscard]] bool point_symbol_at(const Object::Symbol& symbol, const void* target) const {
        return store(address_of(&symbol.st_value), address_of(target) - base_);
    }

    // Whether lazy binding has yet to fill the slot.
    bool is_unbound(const Reference& reference) const {
        return reference.kind == Reference::call && contains(address_of(reference.target()));
    }

    // Points each slot at the function that `choose(const Reference&)` returns for it, unless that
    // is null. Returns false if a slot could not be written.
    template <typename Choose>
    bool rebind(Choose choose) const {
        bool complete = true;
        object().for_each_reference([&](const Reference& each) {
            const void* chosen = each.kind != Reference::other ? choose(each) : nullptr;
            if (chosen != nullptr && chosen != each.target())
                complete &= store(each.slot, address_of(chosen));
        });
        return complete;
    }

  private:
    Range range_of(const ElfW(Phdr) & header) const {
        return Range::at(base_ + header.p_vaddr, header.p_memsz);
    }
    int code_protection() const;

    Address base_;
    const char* path_;
    std::span<const ElfW(Phdr)> headers_;
};

// libc's own dl_iterate_phdr. A program's may answer from an old copy of the list, with no lock,
// and a tool's may call the loader.
void iterate_headers(int (*callback)(dl_phdr_info*, std::size_t, void*), void* context);

// A child that was forked during another thread's dlclose may list an object that is unmapped.
bool is_half_unloaded(const dl_phdr_info& info);

// Calls `visit(const Image&)` in the order of loading. No object comes or goes meanwhile, but one
// that another thread is loading may not be relocated yet.
template <typename Visit>
void for_each_image(Visit visit) {
    iterate_headers(
        [](dl_phdr_info* info, std::size_t /*size*/, void* context) {
            if (!is_half_unloaded(*info)) (*static_cast<Visit*>(context))(Image(*info));
            return 0;
        },
        &visit);
}

// Calls `work()` while no object comes or goes. Unlike dlsym, this does not wait for another
// thread's constructors or destructors.
template <typename Work>
void with_list_locked(Work work) {
    iterate_headers(
        [](dl_phdr_info* /*info*/, std::size_t /*size*/, void* context) {
            (*static_cast<Work*>(context))();
            return 1;
        },
        &work);
}

// glibc lets a forked child inherit the lock of its list from a thread that the child does not
// have: one that was unwinding, or in a function of this file. The first is for start-up.
void find_list_lock();
void unlock_list_in_child();

// glibc's _dl_find_object, which is null before 2.35. A build for an older one finds it too.
struct FoundObject {
    std::uint64_t flags;
    const ElfW(Ehdr) * start;
    const void* end;
    const link_map* map;
    std::array<std::uint64_t, 12> rest;
};
using FindObject = int(const void* address, FoundObject* found);
FindObject* lock_free_search();

// These two mostly take no lock, since the thread that holds it may be waiting for this one.
std::optional<Image> image_at(const void* address);
unsigned long long objects_ever_loaded();

// Has the object that holds `address` stay loaded for good.
void keep_loaded(const void* address);

// Waits for any dlopen that another thread is in.
void wait_for_loader();

// Calls `work()` while every object is relocated, none comes or goes, and no other thread does
// this.
template <typename Work>
void while_loader_rests(Work work) {
    bool done = false;
    while (!done) {
        const unsigned long long loaded = objects_ever_loaded();
        wait_for_loader();
        with_list_locked([&] {
            done = objects_ever_loaded() == loaded;
            if (done) work();
        });
    }
}

}  // namespace pinmalloc::elf
