// How the user's limits and the job's room are shared out among the nodes and the per-CPU caches.
#include "base/settings.h"
#include "dispatch/subscribers.h"
#include "malloc/pages/heap.h"

namespace pinmalloc::heap {
namespace {

// This much needs no look at the job, which takes a dozen files.
constexpr Pages trifle = Pages::in(6_MiB);

// What one who wants `own` gets, if all together want `all`.
Pages part_of(Pages share, Pages own, Pages all) {
    if (all <= share) return own;
    const double fraction = static_cast<double>(own.count) / static_cast<double>(all.count);
    return {static_cast<std::size_t>(fraction * static_cast<double>(share.count))};
}

}  // namespace

void Heap::review(Time now) {
    const bool period_is_over = now >= next_period_;
    if (period_is_over) {
        if (next_period_ != Time{}) put(caches_.take_all(2, anyone_subscribed()));
        next_period_ = now + Retention::period;
    }
    const Pages most = std::min<Pages>(
        most_kept_, never_releases() ? everything : Pages::in(settings().retain_limit));
    const Pages for_caches =
        released_from_ > SpanCache::longest ? std::min(caches_.wanted(), most / 2) : Pages{};
    const Needs needs = pass_time(now);
    const Pages wanted = for_caches + needs.wanted + needs.sparse;
    if (wanted > asked_ || (period_is_over && asked_)) ask_job(wanted, needs.kept);

    const Pages cached = part_of(share_, for_caches, wanted);
    caches_.set_limit(cached);
    if (caches_.granted() > cached * 2) put(caches_.take_all(SIZE_MAX));
    const bool keeps_sparse =
        needs.sparse &&
        keeps_sparse_spans(!period_is_over && wanted <= share_ && most == everything);
    has_loans_.change_to(needs.has_loans);
    // Before the nodes are looked at, so that a later surplus is not overwritten.
    due_ = wanted || needs.has_loans ? next_period_ : Time::max();
    if (needs.is_taking_back || keeps_sparse) due_ = now + Time(1);

    const unsigned nodes = node_count_;
    for_each_node([&](Node& node) {
        if (needs.sparse && !keeps_sparse) node.give_up_sparse();
        node.retention.set_limits({.least = is_tuned_ ? most / nodes : Pages{},
                                   .most = (is_tuned_ ? most : most - cached) / nodes,
                                   .share = part_of(share_, node.retention.wanted(nodes), wanted),
                                   .nodes = nodes});
    });
}

Heap::Needs Heap::pass_time(Time now) {
    Needs needs;
    for_each_node([&](Node& node) {
        needs.is_taking_back |= node.retention.pass_time(node.retained(), now, anyone_subscribed());
        needs.has_loans |= node.retention.has_loan();
        needs.wanted += node.retention.wanted(node_count_);
        needs.kept += node.retained();
        node.sparse_seen = std::max(node.sparse_seen, node.pages.total(State::sparse) * 5 / 4);
        needs.sparse += node.sparse_seen;
    });
    return needs;
}

// It asks for a little more, so as not to come again at once.
void Heap::ask_job(Pages wanted, Pages kept) {
    asked_ = wanted > trifle && !is_tuned_ ? wanted + std::max(wanted / 4, trifle * 2) : Pages{};
    const std::optional<Bytes> share = machine_.share(asked_.bytes(), kept.bytes());
    share_ = !asked_ ? everything : Pages::in(share.value_or(Retention::allowance.bytes()));
}

// Sparse spans cost only the pages that they gather, and each of those took a fault. So they may
// stay until the process has taken so many. The count is read at every tick of the clock.
bool Heap::keeps_sparse_spans(bool has_room) {
    constexpr Bytes most_gathered = 8_MiB;
    const std::optional<Bytes> faulted = machine_.faulted();
    if (has_room && faulted && *faulted - faulted_ < most_gathered) return true;
    faulted_ = faulted.value_or(0);
    return false;
}

void Heap::tune(Tuning tuning) {
    is_tuned_ = tuning.kept.has_value();
    most_kept_ = tuning.kept.value_or(everything);
    released_from_ = tuning.released_from;
    caches_.set_limit({});
    put(caches_.take_all(SIZE_MAX));
    due_ = Time{};
}

}  // namespace pinmalloc::heap
