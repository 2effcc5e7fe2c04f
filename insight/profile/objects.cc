#include "insight/profile/objects.h"

#include <link.h>

#include <cstring>
#include <span>
#include <utility>

#include "base/maps_file.h"
#include "base/readable.h"
#include "insight/profile/fingerprint.h"

namespace pinmalloc::profile {
namespace {

bool can_read(Address address) { return is_readable(pointer_to(align_down(address, 8))); }

std::uint64_t fingerprint_at(Address header) {
    return can_read(header) ? fingerprint_of(pointer_to<const char>(header)) : 0;
}

}  // namespace

const Object* Objects::at(Address instruction) {
    for (Object* each = newest_; each != nullptr; each = each->next) {
        if (!each->loaded || !each->code.contains(instruction)) continue;
        // Its unloading may have gone unreported.
        if (fingerprint_at(each->header) == each->fingerprint) return each;
        each->loaded = false;
    }
    found_ = {};
    if (!can_read(instruction) || !read_maps(instruction)) return nullptr;
    read_segments(instruction);
    return remember();
}

bool Objects::forget(Range released) {
    bool any = false;
    for (Object* each = newest_; each != nullptr; each = each->next) {
        if (each->code.overlaps(released)) any |= std::exchange(each->loaded, false);
    }
    return any;
}

// An object's header lies in an earlier mapping of its file.
bool Objects::read_maps(Address instruction) {
    Mapping start;
    for_each_mapping(line_, [&](const Mapping& each) {
        if (each.offset == 0 && each.readable && each.of_file()) start = each;
        if (!each.executable || !each.range.contains(instruction)) return;
        if (each.inode == start.inode) found_.header = start.range.begin;
        found_.code = each.range;
        found_.file_offset = each.offset;
        std::ranges::copy(each.path, found_.path.begin());
    });
    return !found_.code.empty();
}

// A patch may have split the mapping, so the object's own word on its segment counts.
void Objects::read_segments(Address instruction) {
    const auto* header = pointer_to<const ElfW(Ehdr)>(found_.header);
    if (header == nullptr || !can_read(found_.header) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr)) > page_size()) {
        found_.header = 0;
        return;
    }
    found_.fingerprint = fingerprint_at(found_.header);
    const std::span segments(pointer_to<const ElfW(Phdr)>(found_.header + header->e_phoff),
                             header->e_phnum);
    const Bytes offset = instruction - found_.code.begin + found_.file_offset;
    const auto code = std::ranges::find_if(segments, [&](const ElfW(Phdr) & each) {
        return each.p_type == PT_LOAD && offset - each.p_offset < each.p_filesz;
    });
    if (code == segments.end()) return;
    const Address base = instruction - (offset - code->p_offset) - code->p_vaddr;
    found_.code = Range::at(base + code->p_vaddr, code->p_filesz).whole_pages();
    found_.file_offset = align_down(code->p_offset, page_size());
    const auto index = std::ranges::find(segments, PT_GNU_EH_FRAME, &ElfW(Phdr)::p_type);
    if (index != segments.end() && can_read(base + index->p_vaddr))
        found_.frame_index = base + index->p_vaddr;
}

const Object* Objects::remember() {
    bool place_is_taken = false;
    for (Object* each = newest_; each != nullptr; each = each->next) {
        if (each->code == found_.code && each->fingerprint == found_.fingerprint &&
            strcmp(each->path.data(), found_.path.data()) == 0) {
            each->loaded = true;
            return each;
        }
        place_is_taken |= each->code.overlaps(found_.code);
    }
    Object* object = arena_.make<Object>();
    if (object == nullptr) return nullptr;
    *object = found_;
    if (place_is_taken) object->shift = ++shifts_ << 48;
    object->next = std::exchange(newest_, object);
    return object;
}

}  // namespace pinmalloc::profile
