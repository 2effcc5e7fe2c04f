#include "cache/core/registry.h"

#include <memory>

#include "cache/core/process.h"

namespace pinmalloc::cache {
namespace {

alignas(128) constinit Mutex mutex{LockRank::cache};

// Those in the same group that lie within a newcomer's range.
Entry* find_superseded(const Entry& newcomer, unsigned access) {
    const Range range = newcomer.range();
    const Cache* cache = newcomer.cache;
    const bool exact = cache->is_exact(access);
    Entry* old = cache->contents.cached.around(access, {range.begin, exact ? range.end : 0}).second;
    return old != nullptr && newcomer.serves(cache->request_for(*old)) ? old : nullptr;
}

// A pool holds its entries, and a piece's pages stay, so what is meant for all entries spares them.
bool is_unowned(const Entry& entry) { return entry.owner == nullptr; }

}  // namespace

RegistryLock::RegistryLock() {
    notice_unannounced_fork();
    mutex.lock();
    // Not in the fork handler, which may have interrupted a change.
    if (registry.born_in_ != generation) std::construct_at(&registry)->born_in_ = generation;
    if (const std::uint64_t posted = align_down(notices.pending, Notices::each_posted)) {
        registry.posted_.collect([](Range released) { registry.invalidate(released); });
        registry.note_backlog();
        notices.pending -= posted;
    }
}

RegistryLock::RegistryLock(Cache& cache) : RegistryLock() {
    if (cache.born_in != generation) Registry::begin_empty(cache);
}

RegistryLock::~RegistryLock() { mutex.unlock(); }

void RegistryLock::reset_in_child() {
    if (!mutex.held()) mutex.reset();
}

bool Registry::may_overlap(Range range, std::initializer_list<State> states) const {
    constexpr unsigned most_tries = 2000;  // A few microseconds: longer than a change takes.
    for (unsigned tries = 0; tries < most_tries; ++tries) {
        const std::uint64_t before = sequence_;
        if (before % 2 != 0) continue;
        for (const State state : states) {
            if (in(state).first_overlapping(range) != nullptr) return true;
        }
        if (sequence_ == before) return false;
    }
    return true;
}

void Registry::post_release(Range range) {
    posted_.post(range);
    notices.pending += Notices::each_posted;
}

Request Registry::widened_to_piece(const Request& request) const {
    const Piece* piece = pieces_.first_overlapping(request.bytes);
    if (piece == nullptr) return request;
    const Request whole = piece->request_for(request.bytes);
    return request.is_served_by(whole.least, whole.access) ? whole : request;
}

void Registry::move(Entry& entry, State next) {
    PINMALLOC_ASSERT(mutex.held() && entry.state != next);
    ++sequence_;
    if (entry.state != State::spare) by_state_[static_cast<int>(entry.state)].remove(&entry);
    entry.state = next;
    if (entry.state != State::spare) by_state_[static_cast<int>(entry.state)].insert(&entry);
    ++sequence_;
}

void Registry::begin_empty(Cache& cache) {
    std::construct_at(&cache.contents);
    cache.contents.hits -= hits_in_slots(cache.number);
    cache.born_in = generation;
}

bool Registry::restock_entries() {
    if (next_entry_ == nullptr) next_entry_ = spare_entries_.take();
    return next_entry_ != nullptr;
}

Entry& Registry::begin_registering(Cache& cache, Range range, unsigned access) {
    Entry& entry = *std::exchange(next_entry_, nullptr);
    PINMALLOC_ASSERT(entry.state == State::spare && entry.readers == 0 && !entry.queued);
    entry.cache = &cache;
    entry.born_in = generation;
    entry.last_readers = 0;
    entry.by_request.group = access;
    entry.by_request.set_key(range);
    entry.by_address.set_key(range);
    cache.contents.load = cache.contents.load.plus(entry.pinned_bytes());
    total_load = total_load.plus(entry.pinned_bytes());
    if (cache.shares_budget) shared_load = shared_load.plus(entry.pinned_bytes());
    if (tally != nullptr) tally->pinned_bytes.add(static_cast<std::int64_t>(entry.pinned_bytes()));
    move(entry, State::registering);
    return entry;
}

void Registry::recycle(Entry& entry) {
    Cache& cache = *entry.cache;
    cache.contents.load = cache.contents.load.minus(entry.pinned_bytes());
    total_load = total_load.minus(entry.pinned_bytes());
    if (cache.shares_budget) shared_load = shared_load.minus(entry.pinned_bytes());
    if (tally != nullptr) tally->pinned_bytes.add(-static_cast<std::int64_t>(entry.pinned_bytes()));
    move(entry, State::spare);
    spare_entries_.give_back(&entry);
}

void Registry::keep(Entry& entry, const ReaderSlot& first_reader) {
    PINMALLOC_ASSERT(entry.state == State::registering);
    Cache& cache = *entry.cache;
    // Another thread's miss may have come first.
    if (cache.search(cache.request_for(entry)) != nullptr) return retire(entry);
    for (const unsigned less : {0U, unsigned{PINMALLOC_ACCESS_LOCAL_WRITE}}) {
        while (Entry* old = find_superseded(entry, entry.access() & ~less)) retire(*old);
    }
    move(entry, State::cached);
    cache.contents.cached.insert(&entry);
    entry.version = entry.version + 1;
    entry.readers = first_reader.signature;
    enqueue(entry);
}

void Registry::retire(Entry& entry) {
    PINMALLOC_ASSERT(entry.state >= State::registering && entry.state <= State::cached);
    if (Piece* owner = std::exchange(entry.owner, nullptr)) owner->key_is_current = false;
    if (Cache& cache = *entry.cache; entry.state == State::cached) {
        withdraw_from_readers(entry);
        cache.contents.cached.remove(&entry);
        dequeue(entry);
    }
    is_held(entry) ? move(entry, State::retired) : doom(entry);
}

void Registry::reconsider(Entry& entry) {
    if (entry.is_inherited()) return;
    if (entry.state == State::retired && !is_held(entry)) doom(entry);
    if (entry.state != State::cached || entry.queued) return;
    entry.awaited = false;
    entry.last_used = std::max<Tick>(entry.last_used, notices.epoch);
    enqueue(entry);
}

void Registry::disturb(Range range) {
    while (Entry* entry = in(State::registering).first_overlapping(range)) {
        move(*entry, State::disturbed);
    }
}

void Registry::invalidate(Range released) {
    disturb(released);
    const auto goes = [&](Entry& entry) { return released != all_addresses || is_unowned(entry); };
    while (Entry* entry = in(State::cached).first_overlapping(released, goes)) {
        retire(*entry);
        Cache& cache = *entry->cache;
        ++cache.contents.invalidations;
        add_to_tally(&Tally::cache_invalidations);
        if (ThreadRecord* record = libpinmalloc.current_record()) ++record->registrations_lost;
    }
}

void Registry::retire_all(Cache* cache) {
    if (cache != nullptr) {
        while (Entry* entry = cache->contents.cached.first_overlapping(all_addresses, is_unowned))
            retire(*entry);
        while (Entry* entry = cache->contents.refused.front()) doom(*entry);
    } else {
        while (Entry* entry = in(State::cached).first_overlapping(all_addresses, is_unowned))
            retire(*entry);
        while (Entry* entry = in(State::refused).first()) doom(*entry);
    }
}

bool Registry::add_piece(Piece& piece) {
    if (pieces_.first_overlapping(piece.range()) != nullptr) return false;
    pieces_.insert(&piece);
    return true;
}

void Registry::remove_piece(Piece& piece) {
    pieces_.remove(&piece);
    disturb(piece.range());
    const auto is_for_piece = [](Entry& entry) { return entry.is_for_piece(); };
    while (Entry* entry = in(State::cached).first_overlapping(piece.range(), is_for_piece))
        retire(*entry);
}

void Registry::enqueue(Entry& entry) {
    PINMALLOC_ASSERT(entry.state == State::cached && !entry.queued);
    Cache& cache = *entry.cache;
    entry.by_age.set_key(Range::at(entry.last_used, 1));
    entry.by_age_in_cache.set_key(entry.by_age.key());
    queues_[cache.shares_budget].insert(&entry);
    cache.contents.queue.insert(&entry);
    entry.queued = true;
}

void Registry::dequeue(Entry& entry) {
    if (!std::exchange(entry.queued, false)) return;
    Cache& cache = *entry.cache;
    queues_[cache.shares_budget].remove(&entry);
    cache.contents.queue.remove(&entry);
}

void Registry::advance_epoch(Time if_older_than) const {
    const Tick time = now().count();
    if (time > notices.epoch + if_older_than.count()) notices.epoch = time;
}

// Hits leave the queues alone, so this is where they catch up, though only with the hits that came
// before this epoch. An entry in use leaves them until it is put back.
Entry* Registry::oldest_idle(auto& queue) {
    advance_epoch({});
    while (Entry* entry = queue.first()) {
        const Tick place = entry->by_age.begin;
        const bool moves = place != entry->last_used && place <= notices.epoch;
        if (!moves && !is_held(*entry)) return entry;
        dequeue(*entry);
        if (moves) enqueue(*entry);
    }
    return nullptr;
}

Entry* Registry::evict(Entry* entry) {
    if (entry == nullptr) return nullptr;
    retire(*entry);
    Cache& cache = *entry->cache;
    ++cache.contents.evictions;
    add_to_tally(&Tally::cache_evictions);
    return entry;
}

Entry* Registry::evict_from(Cache& cache) { return evict(oldest_idle(cache.contents.queue)); }

Entry* Registry::evict_from_all(bool only_budgeted) {
    Entry* oldest = oldest_idle(queues_[1]);
    Entry* other = only_budgeted ? nullptr : oldest_idle(queues_[0]);
    if (oldest == nullptr || (other != nullptr && other->last_used < oldest->last_used)) {
        oldest = other;
    }
    return evict(oldest);
}

// A driver's rule against overlaps covers all its caches.
void Registry::evict_overlapping(const Cache& cache, Range range) {
    const auto is_in_the_way = [&](Entry& entry) {
        const Cache& other = *entry.cache;
        return other.device.backend.register_range == cache.device.backend.register_range &&
               !looks_held(entry);
    };
    while (evict(in(State::cached).first_overlapping(range, is_in_the_way)) != nullptr) {
    }
}

void Registry::doom(Entry& entry) {
    Cache& cache = *entry.cache;
    if (entry.state == State::refused) cache.contents.refused.remove(&entry);
    cache.contents.doomed.push_back(&entry);
    move(entry, drops_in_reports(cache) ? State::doomed : State::deferred);
}

void Registry::begin_dropping(Entry& entry) {
    PINMALLOC_ASSERT(entry.state == State::doomed || entry.state == State::deferred);
    Cache& cache = *entry.cache;
    cache.contents.doomed.remove(&entry);
    ++cache.contents.dropping;
    entry.drop_number = ++drops_begun;
    entry.dropper = libpinmalloc.current_record()->thread;
    move(entry, State::dropping);
    if ((notices.pending & Notices::backlog) != 0) note_backlog();
}

void Registry::finish_dropping(Entry& entry, bool deregistered) {
    if (entry.is_inherited()) return;
    Cache& cache = *entry.cache;
    PINMALLOC_ASSERT(entry.state == State::dropping && cache.contents.dropping > 0);
    --cache.contents.dropping;
    drops_finished += deregistered ? 1 : 0;
    if (deregistered) return recycle(entry);
    cache.contents.refused.push_back(&entry);
    move(entry, State::refused);
}

void Registry::note_backlog() const {
    PINMALLOC_ASSERT(mutex.held());
    const bool any = !in(State::doomed).empty() || !in(State::deferred).empty();
    if (any != ((notices.pending & Notices::backlog) != 0)) notices.pending ^= Notices::backlog;
}

}  // namespace pinmalloc::cache
