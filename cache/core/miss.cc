#include "cache/core/miss.h"

#include <cerrno>
#include <optional>

#include "cache/core/drop.h"
#include "cache/core/errors.h"
#include "cache/core/growth.h"
#include "cache/core/hit.h"
#include "cache/core/monitor.h"
#include "cache/core/process.h"

namespace pinmalloc::cache {
namespace {

using namespace std::chrono_literals;

// A range that is released again and again must not keep an acquire from ending.
constexpr unsigned most_retries_after_releases = 4;

// Each refusal doubles what is evicted, so only other threads can keep it going this long.
constexpr unsigned most_refusals = 30;

// A refusal may be for an overlap, whatever its code. Other threads can make new ones.
constexpr unsigned most_clearings = 4;
constexpr Time patience_for_overlap = 200ms;

// The statistics' counter for why a registration is not kept. Null if it is kept.
using Reason = Tally::Counter Tally::*;

class Miss : Immovable {
  public:
    Miss(ReaderSlot& slot, Cache& cache, const Request& request, bool vouched, Piece* owner,
         pinmalloc_registration& result)
        : slot_(slot),
          cache_(cache),
          asked_(request),
          vouched_(vouched),
          owner_(owner),
          result_(result) {}

    // Only a miss that has failed still has the hold that it set aside.
    ~Miss() {
        if (hold_ != nullptr) slot_.spare_holds.push(hold_);
    }

    // 0, or an errno value with the reason set.
    int run() {
        monitor::catch_up(request_.pages());
        drop_backlog();
        // A device that has refused once is likely to refuse the rest.
        while (retry_refused()) {
        }
        for (;;) {
            if (const std::optional<int> outcome = attempt()) return *outcome;
        }
    }

  private:
    enum class Step {
        done,
        plan_again,
        no_memory,
        full,
        make_room,
        trim_budget,
        ask_pools,
        clear_overlaps,
        register_entry
    };
    static constexpr std::nullopt_t again = std::nullopt;

    // Returns whether the device let go of the entry that it had refused for longest.
    bool retry_refused() {
        if (registry.in(State::refused).empty()) return false;
        {
            const RegistryLock lock(cache_);
            if (cache_.contents.refused.empty()) return false;
            registry.doom(*cache_.contents.refused.front());
        }
        return drop_doomed({.cache = &cache_});
    }

    std::optional<int> attempt() {
        if (cache_.shares_budget) allowance_ = cache_.device.allowance();
        if (may_grow() && !std::exchange(surveyed_, true)) growth_ = Growth(cache_, request_);
        switch (plan()) {
            case Step::done: return 0;
            case Step::plan_again: return again;
            case Step::no_memory: return explain_no_memory();
            case Step::full:
                for (; refused_tried_ < load_.count; ++refused_tried_) {
                    if (retry_refused()) return again;
                }
                if (ask_pools(&cache_)) return again;
                return explain_full_cache(cache_, request_, load_);
            case Step::make_room:
                past_limits_ = !drop_doomed_and_wait({.cache = &cache_});
                return again;
            case Step::trim_budget: drop_doomed({.range = evicted_}); return again;
            case Step::ask_pools: ask_pools(nullptr); return again;
            case Step::clear_overlaps: clear_overlaps(); return again;
            case Step::register_entry: break;
        }
        const bool needs_watching = !request_.is_for_piece();
        if (not_kept_ == nullptr && needs_watching && !vouched_)
            cover_ = monitor::cover(entry_->range());
        const int error = call_backend();
        // Whatever the refusal's code was, clearing the overlaps has cured it.
        if (error == 0 && clearings_ != 0) cache_.refuses_overlaps = 1;
        if (error == 0 && not_kept_ == nullptr && needs_watching) not_kept_ = second_thoughts();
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
        const RegistryLock lock(cache_);
        if (!reserve_hold()) return Step::no_memory;
        request_ = widened();
        if (Entry* entry = find_entry()) {
            count_hit(slot_, cache_);
            lend(*entry);
            return Step::done;
        }
        if (!registry.restock_entries()) return Step::no_memory;
        if (std::exchange(may_overlap_, false)) return Step::clear_overlaps;
        load_ = cache_.contents.load;
        const Bytes size = request_.pages().size();
        // What another thread is stuck deregistering does not count.
        if (!load_.plus(size).within(cache_.limit) && !std::exchange(past_limits_, false)) {
            const bool room_is_coming =
                !cache_.contents.doomed.empty() || (cache_.contents.dropping != 0 && !nested_);
            if (room_is_coming || registry.evict_from(cache_) != nullptr) return Step::make_room;
            return give_up_piece() ? Step::plan_again : Step::full;
        }
        if (!fits_budget(size) && Load{}.plus(size).within(budget()) && !nested_) {
            if (const Entry* evicted = registry.evict_from_all(true)) {
                evicted_ = evicted->range();
                return Step::trim_budget;
            }
            if (is_time_to_ask_pools()) return Step::ask_pools;
        }
        if (!fits_budget(size) && give_up_piece()) return Step::plan_again;
        begin();
        return Step::register_entry;
    }

    // In a pool, one registration of the whole piece serves all its blocks, if there can be one.
    Request widened() const {
        if (!may_grow_ || owner_ != nullptr) return asked_;
        const Request whole = registry.widened_to_piece(asked_);
        const Bytes most = std::min(cache_.limit.bytes, cache_.device.backend.max_length);
        return whole.least.size() <= most ? whole : asked_;
    }
    bool is_widened() const {
        return request_.least != asked_.least || request_.access != asked_.access;
    }
    bool give_up_piece() { return is_widened() && std::exchange(may_grow_, false); }

    bool ask_pools(const Cache* cache_or_all) const {
        return !nested_ && shrink_pools.load()(cache_or_all);
    }

    // Asking empties the threads' bins, and a budget may stay full for good.
    static bool is_time_to_ask_pools() {
        static constinit Time next{};
        const Time time = coarse_now();
        return time >= next && (next = time + 100ms, true);
    }

    // Where overlaps are refused, a wider entry that is held anyway is the only way to be served.
    Entry* find_entry() const {
        Entry* found = cache_.search(request_);
        if (found == nullptr && is_widened()) found = cache_.search(asked_);
        if (found != nullptr || cache_.refuses_overlaps == 0) return found;
        const Request loosely{request_.bytes, request_.least, request_.access};
        return registry.in(State::cached).first_overlapping(request_.pages(), [&](Entry& entry) {
            return entry.cache == &cache_ && entry.serves(loosely) && looks_held(entry);
        });
    }

    // A refusal may be for an overlap of pages, and not of bytes.
    void clear_overlaps() {
        const Range range = clearings_ == 0 ? request_.least : request_.pages();
        poll_until(
            [&] {
                return nested_ ||
                       !registry.may_overlap(range, {State::registering, State::disturbed});
            },
            now() + patience_for_overlap);
        {
            const RegistryLock lock;
            if (cache_.search(request_) == nullptr) registry.evict_overlapping(cache_, range);
        }
        drop_doomed_and_wait({.cache = nested_ ? &cache_ : nullptr, .range = range});
    }

    bool may_grow() const { return may_grow_ && !request_.exact && !request_.is_private(); }

    Load budget() const {
        return {std::min(Registry::budget.bytes, allowance_), Registry::budget.count};
    }

    bool fits_budget(Bytes size) const {
        return !cache_.shares_budget || registry.shared_load.plus(size).within(budget());
    }

    void begin() {
        if (!std::exchange(counted_, true)) {
            ++cache_.contents.misses;
            add_to_tally(&Tally::cache_misses);
            if (tally != nullptr) tally->cache_hits.add_up = hits_in_all_caches;
        }
        registry.advance_epoch(1ms);
        drops_before_ = registry.drops_finished;
        not_kept_ = nullptr;
        if (!fits_budget(request_.pages().size())) not_kept_ = &Tally::uncached_over_budget;
        if (request_.is_private()) not_kept_ = &Tally::uncached_private;
        Range range = request_.is_private() ? request_.bytes : request_.least;
        if (not_kept_ == nullptr && may_grow()) {
            const Growth::Limit shared{budget().bytes, registry.shared_load.bytes};
            const Range grown = growth_.choose(cache_, {cache_.limit.bytes, load_.bytes},
                                               cache_.shares_budget ? shared : Growth::Limit{});
            if (!is_being_released(grown)) range = grown;
        }
        grown_ = range.size() > request_.pages().size() || is_widened();
        entry_ = &registry.begin_registering(cache_, range, request_.rights());
        growth_.leave_trail(entry_->trail);
        if (not_kept_ == nullptr && is_being_released(range))
            not_kept_ = &Tally::uncached_during_release;
        shared_bytes_ = registry.shared_load.bytes;
    }

    // What cannot be asked under the lock. Whatever changes the first answer from here on comes
    // with a report, which finds the entry.
    Reason second_thoughts() const {
        if (!sees_releases() || !(vouched_ || is_watched())) return &Tally::uncached_unwatched;
        if (monitor::may_be_discarding(entry_->range())) return &Tally::uncached_during_release;
        // Another process may have taken the same room.
        const bool crowded = cache_.shares_budget && shared_bytes_ > cache_.device.allowance();
        return crowded ? &Tally::uncached_over_budget : nullptr;
    }

    bool is_watched() const {
        using enum monitor::Cover;
        return cover_ == whole || (cover_ != refused && libpinmalloc.is_watched(entry_->range()));
    }

    int call_backend() {
        const InBackend in_backend;
        const pinmalloc_backend& backend = cache_.device.backend;
        const Time began = tally != nullptr ? now() : Time{};
        const int error = backend.register_range(
            backend.context, entry_->range().pointer(), entry_->range().size(),
            entry_->access() & ~Request::whole_piece, &entry_->key);
        if (tally != nullptr) tally->register_nanoseconds += (now() - began).count();
        return error;
    }

    // Returns whether the caller has its registration.
    bool conclude(int error) {
        const RegistryLock lock;
        if (entry_->is_inherited()) return false;  // A signal handler has forked.
        if (error != 0) return registry.recycle(*entry_), false;
        const bool disturbed = entry_->state == State::disturbed;
        if (disturbed && (grown_ || retries_++ < most_retries_after_releases)) {
            return registry.doom(*entry_), false;
        }
        lend(*entry_);
        if (disturbed || participant.keep_nothing) not_kept_ = &Tally::uncached_during_release;
        if (owner_ != nullptr && !disturbed) not_kept_ = nullptr;  // It is held in any case.
        if (not_kept_ != nullptr) add_to_tally(not_kept_);
        not_kept_ == nullptr ? registry.keep(*entry_, slot_) : registry.retire(*entry_);
        return true;
    }

    std::optional<int> recover_from(int error) {
        const bool lacks_room = is_lack_of_room(error);
        if (lacks_room && refusals_ < most_refusals && is_mapped(request_.pages())) {
            // Caches compete for lockable memory, but ENOSPC speaks of one device's table.
            evict(error == ENOSPC || nested_ ? &cache_ : nullptr, Bytes{1} << refusals_++);
            if (const RegistryLock lock; registry.drops_finished != drops_before_) return again;
            if (ask_pools(error == ENOSPC ? &cache_ : nullptr)) return again;
        }
        if (!lacks_room && error != EFAULT && clearings_++ < most_clearings &&
            overlapped_another()) {
            if (error == EEXIST) cache_.refuses_overlaps = 1;
            if (owner_ == nullptr) asked_ = cache_.request_for(asked_.bytes, asked_.access);
            may_overlap_ = true;
            return again;
        }
        return explain_refusal(cache_, request_, error);
    }

    bool overlapped_another() const {
        const RegistryLock lock;
        return registry.drops_finished != drops_before_ ||
               registry.may_overlap(request_.pages(),
                                    {State::registering, State::disturbed, State::cached,
                                     State::doomed, State::deferred, State::dropping});
    }

    // Evicts `times` the request's size, from one cache or from all.
    void evict(Cache* cache, Bytes times) const {
        Bytes evicted = 0;
        for (const RegistryLock lock; evicted / times < request_.pages().size();) {
            const Entry* entry =
                cache != nullptr ? registry.evict_from(*cache) : registry.evict_from_all(false);
            if (entry == nullptr) break;
            evicted += entry->pinned_bytes();
        }
        drop_doomed_and_wait({.cache = cache});
    }

    // Set aside, since the back end may acquire too, and nothing may fail once it has agreed.
    bool reserve_hold() {
        if (hold_ != nullptr) return true;
        if (!restock_holds(slot_)) return false;
        hold_ = slot_.spare_holds.top();
        slot_.spare_holds.pop();
        return true;
    }

    void lend(Entry& entry) {
        ++entry.shared_holds;
        note_use(slot_, entry, slot_.signature);
        cache_.hint_for(asked_) = &entry;
        if (owner_ != nullptr) {
            entry.owner = owner_;
            owner_->key = entry.key;
            owner_->key_is_current = true;
        }
        slot_.spare_holds.push(std::exchange(hold_, nullptr));
        slot_.lend(entry, nullptr, request_.bytes, result_);
    }

    ReaderSlot& slot_;
    Cache& cache_;
    Request asked_;
    Request request_ = asked_;
    const bool vouched_;
    Piece* const owner_;
    pinmalloc_registration& result_;
    const bool nested_ = this_thread.backend_calls != 0;
    Hold* hold_ = nullptr;
    Entry* entry_ = nullptr;
    Growth growth_;
    Load load_;
    Range evicted_;
    Bytes allowance_ = SIZE_MAX;
    Bytes shared_bytes_ = 0;
    Reason not_kept_ = nullptr;
    monitor::Cover cover_ = monitor::Cover::refused;
    std::uint64_t drops_before_ = 0;
    std::size_t refused_tried_ = 0;
    unsigned refusals_ = 0;
    unsigned retries_ = 0;
    bool counted_ = false;
    unsigned clearings_ = 0;
    bool may_overlap_ = cache_.refuses_overlaps != 0;
    bool past_limits_ = false;
    bool may_grow_ = true;
    bool surveyed_ = false;
    bool grown_ = false;
};

int refuse_or_run(Cache& cache, const Request& request, bool vouched, Piece* owner,
                  pinmalloc_registration& registration) {
    if (const int error = explain_impossible(cache, request)) return error;
    ReaderSlot* slot = own_slot();
    if (slot == nullptr) return explain_no_memory();
    return Miss(*slot, cache, request, vouched, owner, registration).run();
}

}  // namespace

int acquire_slowly(Cache& cache, Range bytes, unsigned access,
                   pinmalloc_registration& registration) {
    const bool vouched = (access & PINMALLOC_ACCESS_VOUCHED) != 0;
    return to_status([&] {
        const SlowPath slow_path;
        return refuse_or_run(cache, cache.request_for(bytes, access), vouched, nullptr,
                             registration);
    }());
}

int acquire_piece(Cache& cache, Piece& piece, pinmalloc_registration& registration) {
    return refuse_or_run(cache, piece.request_for(piece.range()), true, &piece, registration);
}

}  // namespace pinmalloc::cache
