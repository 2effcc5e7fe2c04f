#include "malloc/pages/page_map.h"

#include "base/pool.h"

namespace pinmalloc::heap {

bool PageMap::add_mapping(Range range) {
    for (std::size_t i = index_in_root(range.begin); i <= index_in_root(range.end - 1); ++i) {
        if (root_[i] != 0) continue;
        const Address leaf = address_of(map_sparse(sizeof(Leaf)));
        if (leaf == 0) return false;
        __atomic_store_n(&root_[i], leaf - address_of(this), __ATOMIC_RELEASE);
    }
    set_flags(range, mapped_flag);
    return true;
}

void PageMap::set_slab(Range range, Slab* slab) {
    for_each_page(range, [&](Address page) {
        leaf(page).slabs[index_in_leaf(page)].store(slab, std::memory_order_release);
    });
}

void PageMap::set_tag(Range range, Tag tag) {
    for_each_page(range, [&](Address page) {
        leaf(page).tags[index_in_leaf(page)].store(tag, std::memory_order_release);
    });
}

void PageMap::set_flags(Range range, std::uint8_t flags) {
    for_each_page(range,
                  [&](Address page) { flags_of(page).store(flags, std::memory_order_relaxed); });
}

bool PageMap::add_flags(Range range, std::uint8_t flags) {
    bool found = false;
    for_each_mapped_page(range, [&](Address page) {
        flags_of(page).fetch_or(flags, std::memory_order_relaxed);
        found = true;
    });
    return found;
}

}  // namespace pinmalloc::heap
