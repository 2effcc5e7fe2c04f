#include "cache/core/miss.h"

#include <cerrno>
#include <optional>

#include "cache/core/drop.h"
#include "cache/core/errors.h"
#include "cache/core/ledger.h"

namespace pinmalloc::cache {
namespace {

// Each miss earns the right to register this many times its own size again, in growth. That lets
// overlapping requests converge on one registration, yet keeps a sliding window linear in cost.
constexpr Bytes growth_allowance = 8;

// A range that is released again and again must not keep an acquire from ending.
constexpr unsigned most_retries_after_releases = 4;

// Each refusal doubles what is evicted, so only other threads can keep it going this long.
constexpr unsigned most_refusals = 30;

class Miss : Immovable {
  public:
    Miss(Cache& cache, const Request& request, pinmalloc_registration& result)
        : cache_(cache), request_(request), result_(result) {}

    ~Miss() {
        if (lease_ == nullptr) return;
        const InLane in_lane(lane_);
        lane_.spare.push_front(lease_);
    }

    // 0, or an errno value with the reason set.
    int run() {
        {
            const Ledger ledger(cache_);
            Ledger::doom_refused(cache_);
        }
        drop_doomed({.cache = nested_ ? &cache_ : nullptr});
        for (;;) {
            if (const std::optional<int> outcome = attempt()) return *outcome;
        }
    }

  private:
    enum class Step { done, restock, full, make_room, trim_budget, register_entry };
    static constexpr std::nullopt_t again = std::nullopt;

    std::optional<int> attempt() {
        switch (plan()) {
            case Step::done: return 0;
            case Step::restock:
                if (restock()) return again;
                return explain_no_memory();
            case Step::full: return explain_full_cache(cache_, request_, load_);
            case Step::make_room: drop_doomed_and_wait({.cache = &cache_}); return again;
            case Step::trim_budget: drop_doomed({}); return again;
            case Step::register_entry: break;
        }
        const int error = call_backend();
        const bool done = conclude(error);
        drop_doomed({.cache = &cache_});
        if (done) return 0;
        if (error == 0 || std::exchange(grown_, false)) {
            may_grow_ = false;
            return again;
        }
        return recover_from(error);
    }

    Step plan() {
        Ledger ledger(cache_);
        ledger.stop_lanes();
        if (!reserve_lease()) return Step::restock;
        if (Entry* entry = cache_.search(request_)) {
            ++cache_.contents.hits[lane_.index()].value;
            add_to_tally(&Tally::cache_hits);
            lend(*entry);
            return Step::done;
        }
        if (books.spare_entries.empty()) return Step::restock;
        load_ = cache_.contents.load;
        const Bytes size = request_.pages.size();
        if (!load_.plus(size).within(cache_.limit)) {
            const auto own = [&](const Cache& each) { return &each == &cache_; };
            return room_is_coming() || ledger.evict(own) != 0 ? Step::make_room : Step::full;
        }
        if (!fits_budget(size) && Load{}.plus(size).within(books.budget) && !nested_ &&
            ledger.evict([](const Cache& each) { return each.shares_budget; }) != 0) {
            return Step::trim_budget;
        }
        begin();
        return Step::register_entry;
    }

    bool room_is_coming() const {
        for (const Entry* entry : books.dropping) {
            if (entry->cache == &cache_ && !nested_) return true;
        }
        return !cache_.contents.doomed.empty();
    }

    bool fits_budget(Bytes size) const {
        return !cache_.shares_budget || books.shared_load.plus(size).within(books.budget);
    }

    void begin() {
        if (!std::exchange(counted_, true)) {
            ++cache_.contents.misses;
            add_to_tally(&Tally::cache_misses);
            cache_.contents.growth_credit += growth_allowance * request_.pages.size();
        }
        drops_before_ = books.drops_finished;
        keep_ = cache_.sees_releases && !request_.is_private() &&
                fits_budget(request_.pages.size()) &&
                !books.open_releases.may_touch(request_.pages);
        Range range = request_.is_private() ? request_.bytes : request_.pages;
        if (keep_ && may_grow_ && !request_.is_remote()) range = grow();
        grown_ = range.size() > request_.pages.size();
        entry_ = &Ledger::begin_registering(cache_, range,
                                            request_.access & ~unsigned{PINMALLOC_ACCESS_PRIVATE});
    }

    // Takes in only cached entries with the same rights, whose pages are known to be there.
    Range grow() {
        Range range = request_.pages;
        Bytes& credit = cache_.contents.growth_credit;
        cache_.contents.cached.find_overlapping(request_.pages, [&](const Entry& neighbour) {
            const Range hull = range.hull(neighbour.range());
            const Bytes extra = hull.size() - range.size();
            if (neighbour.access == request_.access && extra <= credit &&
                hull.size() <= cache_.device.backend.max_length && fits_budget(hull.size()) &&
                load_.plus(hull.size()).within(cache_.limit)) {
                credit -= extra;
                range = hull;
            }
            return false;
        });
        return range;
    }

    int call_backend() {
        const InBackend in_backend;
        const pinmalloc_backend& backend = cache_.device.backend;
        return backend.register_range(backend.context, entry_->range().pointer(),
                                      entry_->range().size(), entry_->access, &entry_->key);
    }

    // Returns whether the caller has its registration.
    bool conclude(int error) {
        Ledger ledger;
        if (error != 0) {
            Ledger::abandon_registering(*entry_);
            return false;
        }
        Ledger::finish_registering(*entry_);
        if (entry_->disturbed && (grown_ || retries_++ < most_retries_after_releases)) {
            Ledger::doom(*entry_);
            return false;
        }
        ledger.stop_lanes();
        if (keep_ && !entry_->disturbed && !participant.keep_nothing) ledger.keep(*entry_);
        lend(*entry_);
        return true;
    }

    std::optional<int> recover_from(int error) {
        const bool lacks_room = error == ENOMEM || error == ENOSPC || error == EAGAIN;
        if (lacks_room && refusals_ < most_refusals && is_mapped(request_.pages)) {
            // Caches compete for lockable memory, but ENOSPC speaks of one device's table.
            evict(error == ENOSPC || nested_ ? &cache_ : nullptr, 1 << refusals_++);
            if (const Ledger ledger; books.drops_finished != drops_before_) return again;
        }
        return explain_refusal(cache_, request_, error);
    }

    // Evicts `times` the request's size, from one cache or from all.
    void evict(const Cache* cache, Bytes times) const {
        const auto among = [&](const Cache& each) { return cache == nullptr || &each == cache; };
        Bytes evicted = 0;
        for (Ledger ledger; evicted / times < request_.pages.size();) {
            const Bytes size = ledger.evict(among);
            if (size == 0) break;
            evicted += size;
        }
        drop_doomed_and_wait({.cache = cache});
    }

    // Set aside, since threads may share the lane, and nothing may fail once the device has agreed.
    bool reserve_lease() {
        if (lease_ == nullptr) lease_ = lane_.spare.pop_front();
        if (lease_ == nullptr) {
            lease_ = books.spare_leases.pop_front();
            if (lease_ != nullptr) lease_->lane = &lane_;
        }
        return lease_ != nullptr;
    }

    void lend(Entry& entry) {
        lane_.spare.push_front(std::exchange(lease_, nullptr));
        describe(lane_.lend(entry, request_.bytes), result_);
        lane_.count_fresh_leases();
    }

    Cache& cache_;
    const Request request_;
    pinmalloc_registration& result_;
    Lane& lane_ = own_lane();
    const bool nested_ = this_thread.backend_calls != 0;
    Lease* lease_ = nullptr;
    Entry* entry_ = nullptr;
    Load load_;
    std::uint64_t drops_before_ = 0;
    unsigned refusals_ = 0;
    unsigned retries_ = 0;
    bool counted_ = false;
    bool keep_ = false;
    bool may_grow_ = true;
    bool grown_ = false;
};

int refuse_or_run(Cache& cache, const Request& request, pinmalloc_registration& registration) {
    const SlowPath slow_path;
    if (const int error = explain_impossible(cache, request)) return error;
    return Miss(cache, request, registration).run();
}

}  // namespace

int acquire_slowly(Cache& cache, const Request& request, pinmalloc_registration& registration) {
    registration = {};
    return to_status(refuse_or_run(cache, request, registration));
}

}  // namespace pinmalloc::cache
