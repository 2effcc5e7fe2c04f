#include "hooks/calls/mappings.h"

#include <pinmalloc/pinmalloc.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <bit>

#include "base/maps_file.h"
#include "base/pool.h"
#include "dispatch/coverage.h"
#include "hooks/calls/address_map.h"
#include "hooks/calls/host.h"

namespace pinmalloc::hooks {
namespace {

// Most processes need no more than the static part. A mapping of our own, made inside a hooked
// call, could take a gap that the program has just left for itself.
class Memory {
  public:
    template <typename T>
    static T* make() {
        constexpr Bytes size = align_up(sizeof(T), 64);
        const Bytes offset = used_.fetch_add(size, std::memory_order_relaxed);
        return offset + size <= first_.size() ? new (&first_[offset]) T : later_.make<T>();
    }

  private:
    alignas(64) static inline constinit std::array<std::byte, 96_KiB> first_{};
    static inline constinit std::atomic<Bytes> used_{0};
    static inline constinit Arena later_;
};

// A page's value is a Kind, or the address of a Record. That of a stack also says how many forks
// the process descends from, so that a parent's stacks are unknown in its child.
using Value = Address;
constexpr Value first_record = 64_KiB;
constexpr Value fork_step = 16;
constinit AddressMap<Memory> map{static_cast<Value>(Kind::foreign)};
constinit std::atomic<Value> stack_value{static_cast<Value>(Kind::stack)};

// Until there is one, mprotect need not look at the map.
constinit std::atomic<bool> any_reservation{false};

Kind kind_of(Value value) {
    if (value >= first_record) return Kind::file;
    if (value < static_cast<Value>(Kind::stack)) return static_cast<Kind>(value);
    return value == stack_value.load(std::memory_order_relaxed) ? Kind::stack : Kind::unknown;
}

// One mapping of a file. It is in use for as long as the map has a page that points to it, and then
// passes to the next mapping of its bucket. A reader copies it, and trusts the copy only while the
// generation is the one that it began with, since a writer sets that to 0 first.
struct Record {
    using Words = std::array<std::uint64_t, sizeof(FileMapping) / sizeof(std::uint64_t)>;

    std::atomic<Bytes> bytes_mapped{0};
    std::atomic<std::uint64_t> generation{0};
    std::array<std::atomic<std::uint64_t>, Words().size()> words{};
    Record* next = nullptr;

    FileMapping read() const {
        Words copy;
        for (std::size_t i = 0; i < copy.size(); ++i)
            copy[i] = words[i].load(std::memory_order_acquire);
        return std::bit_cast<FileMapping>(copy);
    }
    void write(const FileMapping& mapping, std::uint64_t new_generation) {
        const auto copy = std::bit_cast<Words>(mapping);
        generation.store(0, std::memory_order_relaxed);
        for (std::size_t i = 0; i < copy.size(); ++i)
            words[i].store(copy[i], std::memory_order_release);
        generation.store(new_generation, std::memory_order_release);
    }
};

// The records of all files whose inode numbers agree in their low bits. None is ever removed.
struct Bucket {
    std::atomic<Record*> newest{nullptr};
    std::atomic<Record*> next_to_try{nullptr};
    std::atomic<std::uint64_t> generation{0};

    // Trying only a few keeps this quick, and still bounds the share of idle records.
    Record* take(Bytes size) {
        Record* record = next_to_try.load(std::memory_order_acquire);
        for (int tries = 0; tries < 8; ++tries, record = record->next) {
            if (record == nullptr && (record = newest) == nullptr) break;
            Bytes idle = 0;
            if (record->bytes_mapped != 0 ||
                !record->bytes_mapped.compare_exchange_strong(idle, size))
                continue;
            next_to_try.store(record, std::memory_order_release);
            return record;
        }
        next_to_try.store(record, std::memory_order_release);
        if (record = Memory::make<Record>(); record == nullptr) return nullptr;
        record->bytes_mapped = size;
        for (record->next = newest; !newest.compare_exchange_weak(record->next, record);) {
        }
        return record;
    }
};
constinit std::array<Bucket, 1024> buckets;

Bucket& bucket_of(std::uint64_t inode) { return buckets[inode % buckets.size()]; }

bool assign(Range range, Value value) {
    bool displaced_file = false;
    bool displaced_foreign = false;
    const bool exact = map.assign(range, value, [&](Value old, Bytes size) {
        displaced_foreign |= kind_of(old) == Kind::foreign;
        if (kind_of(old) != Kind::file) return;
        displaced_file = true;
        pointer_to<Record>(old)->bytes_mapped -= size;
    });
    if (!exact && (displaced_file || kind_of(value) == Kind::file))
        drop_coverage(PINMALLOC_SEES_FILES);
    return displaced_file || displaced_foreign;
}

// It never shrinks, and the kernel keeps a gap below it.
bool is_in_main_stack(Range range) {
    const Address top = align_up(getauxval(AT_RANDOM), page_size());
    rlimit limit{};
    return range.end <= top && top - range.begin <= 64_GiB &&
           kernel(SYS_prlimit64, 0, RLIMIT_STACK, 0, &limit) == 0 &&
           top - range.begin <= limit.rlim_cur &&
           kernel(SYS_msync, range.begin, top - range.begin, MS_ASYNC) == 0;
}

}  // namespace

bool record(Range range, Kind kind) {
    PINMALLOC_ASSERT(kind != Kind::file);
    if (kind == Kind::reserved && !any_reservation) any_reservation = true;
    return assign(range, kind == Kind::stack ? stack_value.load() : static_cast<Value>(kind));
}

bool record(const FileMapping& mapping) {
    if (mapping.range.empty()) return false;
    Bucket& bucket = bucket_of(mapping.inode);
    Record* const taken = bucket.take(mapping.range.size());
    if (taken == nullptr) {
        drop_coverage(PINMALLOC_SEES_FILES);
        return record(mapping.range, Kind::foreign);
    }
    taken->write(mapping, ++bucket.generation);
    return assign(mapping.range, address_of(taken));
}

bool record_files_from_proc(Range range) {
    return for_each_mapping([&](const Mapping& listed) {
        if (listed.inode == 0 && !listed.system_v) return;
        const std::uint64_t traits = (listed.shared ? FileMapping::shared : 0UL) |
                                     (listed.system_v ? FileMapping::segment : 0UL);
        map.for_each(listed.range.intersection(range), [&](Range run, Value value) {
            if (kind_of(value) == Kind::file || kind_of(value) == Kind::object) return;
            record({listed.system_v ? 0 : listed.device, listed.inode,
                    listed.range.begin - listed.offset, run, traits});
        });
    });
}

void record_break_from_proc() {
    const Address last = kernel(SYS_brk, 0) - 1;
    for_each_mapping([&](const Mapping& listed) {
        if (listed.inode == 0 && listed.range.contains(last))
            record({listed.range.begin, align_down(last + 1, page_size())}, Kind::anonymous);
    });
}

void record_access(Range range) {
    if (!any_reservation) return;
    map.for_each(range, [](Range run, Value value) {
        if (kind_of(value) == Kind::reserved) record(run, Kind::anonymous);
    });
}

void for_each_recorded(Range range, Visitor<Range, Kind, const FileMapping&> visit) {
    map.for_each(range, [&](Range run, Value value) {
        FileMapping mapping =
            kind_of(value) == Kind::file ? pointer_to<Record>(value)->read() : FileMapping{};
        mapping.range = run;
        visit(run, kind_of(value), mapping);
    });
}

std::uint64_t generation_of(std::uint64_t inode) { return bucket_of(inode).generation; }

void for_each_mapping_of(std::uint64_t inode, Extent extent, std::uint64_t since,
                         Visitor<const FileMapping&> visit) {
    for (const Record* each = bucket_of(inode).newest; each != nullptr; each = each->next) {
        const std::uint64_t generation = each->generation;
        if (generation <= since || each->bytes_mapped == 0) continue;
        FileMapping mapping = each->read();
        const Extent common = extent.intersection(mapping.extent_of(mapping.range));
        if (mapping.inode != inode || common.empty() || each->generation != generation) continue;
        map.for_each(Range::at(mapping.origin + common.begin, common.size()),
                     [&](Range run, Value value) {
                         mapping.range = run;
                         if (value == address_of(each) && each->generation == generation)
                             visit(mapping);
                     });
    }
}

bool is_watched(Range range) {
    const unsigned dropped = dropped_coverage();
    // Through either, any page can go.
    bool watched =
        !range.empty() && (dropped & (PINMALLOC_SEES_MAPPINGS | PINMALLOC_SEES_SYSCALL)) == 0;
    for_each_recorded(range.whole_pages(), [&](Range run, Kind kind, const FileMapping& /*file*/) {
        switch (watched ? kind : Kind::foreign) {
            case Kind::anonymous: break;
            case Kind::unknown: watched = host.heap_holds(run) || is_in_main_stack(run); break;
            case Kind::object:
            case Kind::stack: watched = (dropped & PINMALLOC_SEES_LIBC) == 0; break;
            default: watched = false;
        }
    });
    return watched;
}

void forget_stacks() {
    if (stack_value + fork_step < first_record) stack_value += fork_step;
}

}  // namespace pinmalloc::hooks
