#include "profile/objects.h"

#include <fcntl.h>
#include <link.h>
#include <linux/futex.h>

#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <span>
#include <utility>

#include "base/raw_syscall.h"

namespace pinmalloc::profile {
namespace {

// The first KiB of an object holds its program headers and its build id.
std::uint64_t fingerprint_of(Address header) {
    if (header == 0 || !is_readable(header)) return 0;
    const std::span words(pointer_to<const std::uint64_t>(header), 1_KiB / sizeof(std::uint64_t));
    return std::accumulate(words.begin(), words.end(), std::uint64_t{0},
                           [](auto sum, auto word) { return sum * 1099511628211 + word; });
}

}  // namespace

// This compares the word and then wakes nobody, and no filter of system calls forbids it.
bool is_readable(Address address) {
    const Address word = align_down(address, sizeof(int));
    return kernel(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0) != -EFAULT;
}

const Object* Objects::at(Address instruction) {
    for (Object* each = newest_; each != nullptr; each = each->next) {
        if (!each->loaded || !each->code.contains(instruction)) continue;
        // Its unloading may have gone unreported.
        if (fingerprint_of(each->header) == each->fingerprint) return each;
        each->loaded = false;
    }
    found_ = {};
    if (!is_readable(instruction) || !read_maps(instruction)) return nullptr;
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

bool Objects::read_maps(Address instruction) {
    const long file = kernel(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    bool done = false;
    std::size_t length = 0;
    for (long count = 0;
         !done && (count = kernel(SYS_read, file, chunk_.data(), chunk_.size())) > 0;) {
        for (long i = 0; i < count && !done; ++i) {
            if (chunk_[i] == '\n') {
                line_[std::exchange(length, 0)] = '\0';
                done = read_line(instruction);
            } else if (length + 1 < line_.size()) {
                line_[length++] = chunk_[i];
            }
        }
    }
    kernel(SYS_close, file);
    return found_.code.contains(instruction);
}

// Returns whether the search is over. An object's header lies in an earlier mapping of its file.
bool Objects::read_line(Address instruction) {
    Range range;
    std::array<char, 5> rights{};
    Bytes offset = 0;
    std::uint64_t inode = 0;
    int path = 0;
    // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers.
    if (sscanf(line_.data(), "%" SCNxPTR "-%" SCNxPTR " %4s %zx %*s %" SCNu64 " %n", &range.begin,
               &range.end, rights.data(), &offset, &inode, &path) != 5) {
        return true;
    }
    if (offset == 0 && rights[0] == 'r' && inode != 0) {
        found_.header = range.begin;
        headers_inode_ = inode;
    }
    if (range.end <= instruction) return false;
    if (rights[2] != 'x') return true;
    if (inode == 0 || inode != headers_inode_) found_.header = 0;
    found_.code = range;
    found_.file_offset = offset;
    std::copy(line_.begin() + path, line_.end(), found_.path.begin());
    return true;
}

// A patch may have split the mapping, so the object's own word on its segment counts.
void Objects::read_segments(Address instruction) {
    const auto* header = pointer_to<const ElfW(Ehdr)>(found_.header);
    if (header == nullptr || !is_readable(found_.header) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr)) > page_size()) {
        found_.header = 0;
        return;
    }
    found_.fingerprint = fingerprint_of(found_.header);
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
    if (index != segments.end() && is_readable(base + index->p_vaddr))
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
