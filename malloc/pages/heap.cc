// How spans come back.
#include "malloc/pages/heap.h"

#include "dispatch/gate.h"
#include "dispatch/participants.h"
#include "dispatch/subscribers.h"

namespace pinmalloc::heap {

SpanCache& Heap::free(Span* span, Caching caching) {
    PINMALLOC_ASSERT(span->state == State::cached && map_->tag(span->begin) == 0);
    const Place place = machine_.place();
    SpanCache& cache = caches_.own(place);
    const Pages pages = span->pages();
    const bool is_block = Density::is_of_blocks(span->kind);
    const bool is_unwanted = (is_block && pages >= released_from_) ||
                             needs_untouched_pages(place, pages) ||
                             (pages >= always_mapped_by_glibc && !is_tuned_ &&
                              has_pages_off_node(span->range(), span->node));
    SpanList spans;
    if (const bool is_fit = marks_.remove(span->range(), !never_releases());
        is_unwanted || !is_fit || caching == Caching::none) {
        spans.push_back(span);
        put(spans, !is_fit ? State::marked : is_unwanted ? State::unwanted : State::retained);
    } else if (!cache.put(span)) {
        // Buffers that are joined and cut again come back at other addresses, which a listener has
        // to register anew. So for it they stay whole from their first free.
        const bool has_room = is_block && span->node == place.node && !is_tuned_ &&
                              anyone_subscribed() && caches_.make_room(place, pages);
        if (has_room) due_.change_to({});
        if (!has_room || !cache.put(span)) put(caches_.overflow(place, span));
    }
    return cache;
}

// Threads on several nodes may each be about to touch a part of a big array, and count on glibc's
// new pages for that. Only a program that registers memory, and has so far kept to one node, is
// better served by retained ones.
bool Heap::needs_untouched_pages(Place place, Pages pages) const {
    return place.first_touch && pages >= always_mapped_by_glibc && !is_tuned_ &&
           (node_count_ > 1 || !anyone_subscribed());
}

void Heap::put(SpanList spans, State state) {
    while (!spans.empty()) {
        Node& node = node_of(spans.front());
        const Locked locked(node.mutex);
        while (!spans.empty() && spans.front()->node == node.pages.node())
            put(node, spans.pop_front(), state);
        if (node.retention.has_loan()) node.retention.note_free(machine_.now());
        note_levels(node);
    }
}

void Heap::put(Node& node, Span* span, State state) {
    const bool may_be_huge = node.density.has_stake(span->kind);
    count_out(node, span);
    if (state == State::marked) {
        span->state = state;
        return node.marked.push_back(span);
    }
    node.retention.note_block_freed(span->pages());
    // Only what was used densely is lent: anything else would gather resident pages round by round.
    // Huge pages that a sparse block got by mistake go too. But a registration has made all its
    // pages resident already, and would be lost with them.
    const bool is_loan = node.retained() + span->pages() > node.retention.unquestioned();
    if ((is_loan || may_be_huge) && state == State::retained && !is_tuned_) {
        if (is_loan && node.density.is_in_doubt(span->kind))
            node.read_sample(span->kind, Density::Occasion::other_free);
        if (node.density.is_sparse(span->kind) && !is_registered(span->range()))
            state = node.density.is_sparse_by_habit(span->kind) && !may_be_huge ? State::sparse
                                                                                : State::unwanted;
    }
    node.pages.put(span, state);
}

void Heap::count_out(Node& node, const Span* span) {
    PINMALLOC_ASSERT(node.mutex.held() && &node == &node_of(span) && span->pages() <= node.used);
    const Sample& sample = node.density.sample(span->kind);
    if (sample && span->range().contains(sample.range().begin)) {
        // Room that the program never asked for says nothing.
        if (Density::is_of_blocks(span->kind))
            node.density.cut_sample(span->kind, span->block().begin + span->requested);
        if (sample) node.read_sample(span->kind, Density::Occasion::own_free);
    }
    node.density.remove_live(span->kind, span->range());
    node.used = node.used - span->pages();
}

void Heap::Node::read_sample(Density::Kind kind, Density::Occasion occasion) {
    const Sample sample = density.sample(kind);
    mutex.unlock();
    const Sample::Reading reading = sample.read();
    mutex.lock();
    if (density.sample(kind).range() == sample.range()) density.judge(kind, reading, occasion);
}

Span* Heap::split(Span* span, Address at) {
    Node& node = node_of(span);
    const Locked locked(node.mutex);
    return node.pages.prepare() ? node.pages.split(span, at) : nullptr;
}

void Heap::note_levels(Node& node) {
    node.retention.note_level(node.retained());
    if (node.retention.surplus(node.retained()) || node.pages.total(State::unwanted) ||
        !node.marked.empty() || node.pages.total(State::sparse) > node.sparse_seen)
        due_.change_to({});
    // Reading the other nodes' counts at every call would keep their cache lines travelling.
    const Pages used = node.used;
    node.used_at_last_sum = std::min(node.used_at_last_sum, used);
    if (used <= node.used_at_last_sum + used / 64) return;
    node.used_at_last_sum = used;
    Pages sum;
    for (const Node* each = newest_node_; each != nullptr; each = each->next) sum += each->used;
    if (sum > peak_used_) peak_used_ = sum;
}

Heap::Node* Heap::node_for(unsigned index) {
    if (Node* node = nodes_[index].load(std::memory_order_acquire)) return node;
    const Locked locked(nodes_mutex_);
    if (nodes_[index] != nullptr) return nodes_[index];
    struct Storage {
        alignas(Node) std::array<std::byte, sizeof(Node)> bytes;
    };
    Node* node = &first_node_;
    if (node_count_ != 0) {
        Storage* storage = arena_.make<Storage>();
        if (storage == nullptr) return nullptr;
        node = new (storage) Node(*map_);
    }
    node->pages.set_node(index);
    node->next = newest_node_;
    node_count_ = node_count_ + 1;
    newest_node_ = node;
    nodes_[index].store(node, std::memory_order_release);
    return node;
}

Heap::Usage Heap::usage() {
    const NoCheckpoint no_checkpoint;
    const CpuCaches::Totals cached = caches_.totals();
    Pages used;
    Usage usage{};
    for_each_node([&](Node& node) {
        used += node.used;
        for (const State state : {State::retained, State::unwanted, State::sparse, State::opened}) {
            usage.retained += node.pages.total(state).bytes();
            usage.retained_spans += node.pages.pool(state).count();
        }
        usage.released += node.released;
    });
    usage.mapped = growth_.mapped();
    usage.used = (used - cached.held).bytes();
    usage.peak_used = std::max(peak_used(), usage.used);
    usage.retained += cached.held.bytes();
    usage.retained_spans += cached.spans;
    return usage;
}

void Heap::before_fork() {
    nodes_mutex_.lock();
    for (Node* node = newest_node_; node != nullptr; node = node->next) node->mutex.lock();
    growth_.mutex.lock();
}

void Heap::after_fork_in_parent() {
    growth_.mutex.unlock();
    for (Node* node = newest_node_; node != nullptr; node = node->next) node->mutex.unlock();
    nodes_mutex_.unlock();
}

// Spans that other threads were releasing stay out of reach, since nobody knows how far they got.
void Heap::unlock_in_child() {
    growth_.mutex.reset();
    for (Node* node = newest_node_; node != nullptr; node = node->next) node->mutex.reset();
    nodes_mutex_.reset();
    caches_.after_fork_in_child();
    is_reviewing_ = false;
}

void Heap::after_fork_in_child() {
    marks_.mend_after_fork();
    if (!asked_) return;
    // The parent's share is not the child's.
    asked_ = {};
    due_ = Time{};
    leave_job();
}

void Heap::after_restart() {
    forget_topology();
    huge_pages().forget_system();
    leave_job();
    next_period_ = {};
    due_ = Time{};
    Range run;
    map_->for_each_mapped_page({0, UINTPTR_MAX}, [&](Address page) {
        if (page != run.end) huge_pages().repeat(std::exchange(run, {page, page}));
        run.end += Pages::size;
    });
    huge_pages().repeat(run);
}

}  // namespace pinmalloc::heap
