// What the cache hands out, keeps and drops, one thread at a time.
#include <sys/personality.h>

#include <vector>

#include "base/kernel.h"
#include "base/tally.h"
#include "dispatch/coverage.h"
#include "dispatch/participants.h"
#include "dispatch/quiesce.h"
#include "dispatch/thread_record.h"
#include "tests/cache/model_device.h"
#include "tests/cache/standalone.h"
#include "tests/support/concurrency.h"

using namespace pinmalloc;
using namespace test;

namespace {

ModelMemory memory;

bool same(const pinmalloc_registration& a, const pinmalloc_registration& b) {
    return a.key.index == b.key.index;
}

}  // namespace

TEST(any_part_of_a_cached_range_is_a_hit) {
    const ModelDevice device(memory);
    const auto whole = use(device.cache, memory.pages(0, 8));
    REQUIRE(same(whole, use(device.cache, Range::at(memory.pages(3).begin + 100, 5))));
    REQUIRE(same(whole, use(device.cache, memory.pages(0, 8), 0)));
    REQUIRE(pinmalloc_cache_counter(device.cache, PINMALLOC_CACHE_HITS) == 2);
    REQUIRE(pinmalloc_cache_counter(device.cache, PINMALLOC_CACHE_MISSES) == 1);
    REQUIRE(process_tally.cache_hits == 2 && process_tally.cache_misses == 1);
}

TEST(wider_rights_replace_narrower_ones) {
    const ModelDevice device(memory);
    const auto readable = use(device.cache, memory.pages(0, 2), 0);
    const auto writable = use(device.cache, memory.pages(0, 2));
    REQUIRE(device.pin_of(writable).access == local_write && !device.holds(readable));
}

TEST(overlaps_grow_into_one_registration) {
    const ModelDevice device(memory);
    use(device.cache, memory.pages(0, 4));
    const auto held = acquire(device.cache, memory.pages(6, 4));
    REQUIRE(range_of(use(device.cache, memory.pages(3, 4))) == memory.pages(0, 10));
    REQUIRE(device.holds(held));
    put(held);
    REQUIRE(device.pins().size() == 1);
}

TEST(growth_leaves_out_released_pages_even_of_a_registration_in_use) {
    const ModelDevice device(memory);
    const auto held = acquire(device.cache, memory.pages(0, 4));
    memory.release(memory.pages(0));
    REQUIRE(range_of(use(device.cache, memory.pages(3, 2))) == memory.pages(3, 2));
    put(held);
}

TEST(growth_that_the_device_refuses_falls_back_to_the_request) {
    ModelDevice device(memory);
    use(device.cache, memory.pages(0, 4));
    device.registering = [](Range range) { return range.overlaps(memory.pages(0)) ? EFAULT : 0; };
    REQUIRE(range_of(use(device.cache, memory.pages(3, 2))) == memory.pages(3, 2));
}

TEST(a_sliding_window_costs_linear_time) {
    ModelDevice device(memory);
    Bytes registered = 0;
    device.registering = [&](Range range) { return registered += range.size(), 0; };
    for (size_t page = 0; page < 250; ++page) use(device.cache, memory.pages(page, 2));
    ck_assert_uint_le(registered, 9 * 250 * memory.pages(0, 2).size());
}

TEST(close_misses_in_the_heap_grow_geometrically) {
    ModelDevice device(memory);
    test::heap = memory.pages(0, 200);
    Bytes registered = 0;
    device.registering = [&](Range range) {
        REQUIRE(test::heap.contains(range));
        return registered += range.size(), 0;
    };
    for (size_t page = 0; page < 3; ++page)
        REQUIRE(range_of(use(device.cache, memory.pages(page))) == memory.pages(page));
    for (size_t page = 3; page < 200; ++page) use(device.cache, memory.pages(page));
    ck_assert_uint_le(pinmalloc_cache_counter(device.cache, PINMALLOC_CACHE_MISSES), 20);
    ck_assert_uint_le(registered, 3 * test::heap.size());
}

TEST(misses_that_lie_far_apart_pin_only_themselves) {
    const ModelDevice device(memory);
    test::heap = memory.pages(0, ModelMemory::page_count);
    for (size_t page = 0; page < ModelMemory::page_count; page += 20)
        REQUIRE(range_of(use(device.cache, memory.pages(page))) == memory.pages(page));
}

TEST(buffers_that_lie_across_the_border_of_grown_registrations_hit) {
    const ModelDevice device(memory);
    test::heap = memory.pages(0, 200);
    for (size_t page = 0; page < 200; page += 4) use(device.cache, memory.pages(page, 4));
    const size_t misses = pinmalloc_cache_counter(device.cache, PINMALLOC_CACHE_MISSES);
    for (size_t page = 12; page < 196; ++page) use(device.cache, memory.pages(page, 4));
    REQUIRE(pinmalloc_cache_counter(device.cache, PINMALLOC_CACHE_MISSES) == misses);
}

TEST_WITH(nothing_grows_for_remote_rights_or_where_overlaps_are_refused, 2, 60) {
    const ModelDevice device(memory, {}, round == 0 ? 0 : PINMALLOC_BACKEND_NO_OVERLAPS);
    test::heap = memory.pages(0, 100);
    for (size_t page = 0; page < 50; ++page) {
        const unsigned access = round == 0 ? remote_write : local_write;
        REQUIRE(range_of(use(device.cache, memory.pages(page), access)) == memory.pages(page));
    }
}

TEST(growth_over_the_heap_costs_no_acquire_its_success) {
    ModelDevice device(memory, {.max_bytes = memory.pages(0, 40).size(), .max_count = 0});
    test::heap = memory.pages(0, ModelMemory::page_count);
    std::vector<pinmalloc_registration> holds(40);
    for (size_t i = 0; i < holds.size(); ++i) holds[i] = acquire(device.cache, memory.pages(2 * i));
    for (const pinmalloc_registration& hold : holds) put(hold);
    pinmalloc_cache_flush(device.cache);

    unsigned refusals = 0;
    device.registering = [&](Range range) {
        return range.size() > page_size() ? ++refusals, ENOMEM : 0;
    };
    for (size_t page = 0; page < 8; ++page) use(device.cache, memory.pages(page));
    REQUIRE(refusals != 0 && registrations(device.cache) == 8);
}

TEST(what_has_grown_and_is_held_later_leaves_three_quarters_of_a_limit) {
    const ModelDevice device(memory, {.max_bytes = memory.pages(0, 100).size(), .max_count = 0});
    test::heap = memory.pages(0, 150);
    for (size_t page = 0; page < 90; ++page) use(device.cache, memory.pages(page));
    REQUIRE(registrations(device.cache) < 90);
    std::vector<pinmalloc_registration> holds;
    for (size_t page = 0; page < 90; page += 5)
        holds.push_back(acquire(device.cache, memory.pages(page)));
    use(device.cache, memory.pages(150, 75 - holds.size()));
    for (const pinmalloc_registration& hold : holds) put(hold);
}

TEST(remote_access_is_never_wider_than_asked) {
    const ModelDevice device(memory);
    const auto wide = use(device.cache, memory.pages(0, 8), remote_write | remote_read);
    REQUIRE(same(wide, use(device.cache, memory.pages(0, 8), remote_write | remote_read)));
    for (const unsigned access : {remote_write | remote_read, remote_read, local_write}) {
        for (const Range range : {memory.pages(2, 2), memory.pages(12, 2), memory.pages(7, 3)}) {
            const auto pin = device.pin_of(use(device.cache, range, access));
            REQUIRE(pin.range == range && pin.access == access);
        }
    }
}

TEST(the_right_to_flush_is_remote_too) {
    const ModelDevice device(memory);
    for (const unsigned flush : {1U << 8, 1U << 9}) {
        use(device.cache, memory.pages(0, 8), flush);
        for (const Range range : {memory.pages(2, 2), memory.pages(7, 3)}) {
            REQUIRE(range_of(use(device.cache, range, flush)) == range);
        }
    }
}

TEST(a_private_registration_is_exact_unshared_and_dies_with_its_put) {
    const ModelDevice device(memory);
    const Range bytes = Range::at(memory.pages(0).begin + 10, 20);
    const auto cached = use(device.cache, bytes, remote_read);
    const auto own = acquire(device.cache, bytes, remote_read | PINMALLOC_ACCESS_PRIVATE);
    REQUIRE(device.pin_of(own).range == bytes && device.pin_of(own).access == remote_read);
    REQUIRE(same(cached, use(device.cache, bytes, remote_read)));
    put(own);
    REQUIRE(!device.holds(own));
}

TEST(an_idle_registration_goes_before_its_pages) {
    const ModelDevice device(memory);
    const auto doomed = use(device.cache, memory.pages(0, 4));
    const auto neighbour = use(device.cache, memory.pages(4, 4));
    const Report report(memory.pages(3));
    REQUIRE(!device.holds(doomed) && device.holds(neighbour));
}

TEST(one_in_use_stays_valid_is_not_handed_out_and_goes_with_its_last_put) {
    const ModelDevice device(memory);
    const auto first = acquire(device.cache, memory.pages(0, 4));
    const auto second = acquire(device.cache, memory.pages(0, 4));
    memory.release(memory.pages(3));
    REQUIRE(!same(first, use(device.cache, memory.pages(0))));
    put(first);
    REQUIRE(device.holds(second));
    on_another_thread([&] { put(second); });
    REQUIRE(!device.holds(second));
}

TEST_WITH(the_least_recently_used_goes_first, 2, 60) {
    const pinmalloc_cache_limits by_count{.max_bytes = 0, .max_count = 3};
    const pinmalloc_cache_limits by_bytes{.max_bytes = 3 * page_size(), .max_count = 0};
    const ModelDevice device(memory, round == 0 ? by_count : by_bytes);
    std::vector<pinmalloc_registration> made;
    for (const int page : {0, 1, 2}) made.push_back(use(device.cache, memory.pages(page)));
    for (const int page : {0, 2, 1, 0}) use(device.cache, memory.pages(page));
    for (const int victim : {2, 1, 0}) {
        REQUIRE(device.holds(made[victim]));
        use(device.cache, memory.pages(10 + victim));
        REQUIRE(!device.holds(made[victim]));
    }
    REQUIRE(pinmalloc_cache_counter(device.cache, PINMALLOC_CACHE_EVICTIONS) == 3);
}

TEST(limits_that_are_all_in_use_refuse) {
    const ModelDevice device(memory, {.max_bytes = 4 * page_size(), .max_count = 2});
    expect_refusal(device.cache, memory.pages(0, 5), ENOBUFS, "max_bytes");
    const auto first = acquire(device.cache, memory.pages(0, 2));
    expect_refusal(device.cache, memory.pages(4, 3), ENOBUFS, "max_bytes");
    const auto second = acquire(device.cache, memory.pages(4));
    expect_refusal(device.cache, memory.pages(8), ENOBUFS, "max_count");
    put(first);
    use(device.cache, memory.pages(8));
    put(second);
}

TEST(a_refusal_evicts_from_any_cache_and_tries_again) {
    const ModelDevice other(memory);
    ModelDevice device(memory);
    const auto oldest = use(other.cache, memory.pages(0));
    const auto newer = use(device.cache, memory.pages(1));
    device.registering = [&](Range) { return other.holds(oldest) ? ENOMEM : 0; };
    use(device.cache, memory.pages(2));
    REQUIRE(device.holds(newer));
    device.registering = [](Range) { return EACCES; };
    expect_refusal(device.cache, memory.pages(3), EACCES, "Permission denied");
    REQUIRE(device.holds(newer));
    device.registering = [](Range) { return ENOSPC; };
    expect_refusal(device.cache, memory.pages(3), ENOSPC, "No space");
    REQUIRE(device.pins().empty());
}

TEST(a_failed_deregistration_is_tried_again) {
    ModelDevice device(memory, {.max_bytes = 0, .max_count = 2});
    const auto stuck = use(device.cache, memory.pages(0));
    device.deregistering = [](Range) { return EBUSY; };
    memory.release(memory.pages(0));
    REQUIRE(!same(stuck, use(device.cache, memory.pages(0))));
    expect_error(pinmalloc_cache_destroy(device.cache) == -1, EBUSY, "has not let go");
    expect_refusal(device.cache, memory.pages(3), ENOBUFS, "refuses to deregister");
    device.deregistering = nullptr;
    use(device.cache, memory.pages(1));
    REQUIRE(!device.holds(stuck));
}

TEST(a_second_put_is_named_and_harms_no_other_holder) {
    const ModelDevice device(memory);
    const auto once = use(device.cache, memory.pages(0));
    expect_error(pinmalloc_cache_put(&once) == -1, EINVAL, "put back twice");
    const auto other = acquire(device.cache, memory.pages(0));
    expect_error(pinmalloc_cache_put(&once) == -1, EINVAL, "put back twice");
    memory.release(memory.pages(0));
    REQUIRE(device.holds(other));
    put(other);
    expect_error(pinmalloc_cache_put(&other) == -1, EINVAL, "put back twice");
}

TEST(bad_arguments_are_named) {
    const ModelDevice device(memory);
    use(device.cache, memory.pages(0));
    expect_refusal(device.cache, Range::at(memory.pages(0).begin + 1, 0), EINVAL, "length is zero");
    expect_refusal(device.cache, {UINTPTR_MAX - 10, UINTPTR_MAX}, EINVAL, "wraps around");
    expect_refusal(device.cache, {1_MiB, 1_MiB - 1}, EINVAL, "wraps around");
    expect_refusal(nullptr, memory.pages(0), EINVAL, "cache is NULL");
    const pinmalloc_registration never{};
    expect_error(pinmalloc_cache_put(&never) == -1, EINVAL, "never acquired");
    const pinmalloc_backend empty{};
    expect_error(pinmalloc_cache_create(&empty, nullptr) == nullptr, EINVAL, "is NULL");
}

TEST(destroy_names_what_is_in_use) {
    const ModelDevice device(memory);
    const auto held = acquire(device.cache, Range::at(memory.pages(0).begin, 123));
    expect_error(pinmalloc_cache_destroy(device.cache) == -1, EBUSY, "123 bytes");
    put(held);
}

TEST(a_child_forgets_its_parents_registrations) {
    if (fork_takes_pinned_pages()) skip("here a fork withdraws the parent's too");
    const ModelDevice device(memory);
    const auto idle = use(device.cache, memory.pages(0));
    const auto held = acquire(device.cache, memory.pages(1));
    REQUIRE(0 == status_of_child([&] {
                REQUIRE(!same(idle, use(device.cache, memory.pages(0))));
                REQUIRE(registrations(device.cache) == 1);
                memory.release(memory.pages(0, 2));
                put(held);
                REQUIRE(pinmalloc_cache_destroy(device.cache) == 0);
                REQUIRE(device.holds(idle) && device.holds(held) && device.pins().size() == 2);
            }));
    REQUIRE(same(idle, use(device.cache, memory.pages(0))));
    put(held);
}

TEST(on_an_old_kernel_a_fork_withdraws_the_parents_registrations) {
    personality(UNAME26);
    if (!fork_takes_pinned_pages()) skip("cannot pretend to be an old kernel");
    const ModelDevice device(memory);
    use(device.cache, memory.pages(0));
    const auto held = acquire(device.cache, memory.pages(1));
    REQUIRE(status_of_child([] {}) == 0);
    memory.replace_pages(memory.pages(0, 2));  // As a write does there.
    for (const int page : {0, 1}) REQUIRE(!device.is_stale(use(device.cache, memory.pages(page))));
    put(held);
    REQUIRE(device.pins().size() == 2);
}

TEST(inside_a_foreign_allocators_lock_drops_wait_for_the_next_call) {
    pretend_foreign_allocator();
    const ModelDevice device(memory);
    const ModelDevice safe(memory, {}, PINMALLOC_BACKEND_SIGNAL_SAFE);
    use(device.cache, memory.pages(9));
    for (int i = 0; i < 100; ++i) {
        use(safe.cache, memory.pages(0));
        const auto released = use(device.cache, memory.pages(0));
        for (int again = 0; again < 100; ++again) memory.release(memory.pages(0));
        REQUIRE(device.holds(released) && device.pins().size() == 2 && safe.pins().empty());
        use(device.cache, memory.pages(9));
        REQUIRE(!device.holds(released));
    }
}

TEST_WITH(where_releases_cannot_be_seen_nothing_is_kept, 2, 60) {
    subscription_fails = round == 0;
    coverage = PINMALLOC_SEES_HEAP;
    FILE* errors = tmpfile();
    dup2(fileno(errors), STDERR_FILENO);
    const ModelDevice device(memory);
    REQUIRE(!device.holds(use(device.cache, memory.pages(0))));
    REQUIRE(pinmalloc_cache_counter(device.cache, PINMALLOC_CACHE_CACHING) == 0);
    std::array<char, 200> line{};
    REQUIRE(pread(STDERR_FILENO, line.data(), line.size() - 1, 0) > 0);
    REQUIRE(strstr(line.data(), "not cached, since releases cannot be seen") != nullptr);
}

TEST(a_back_end_may_release_and_is_not_entered_again) {
    ModelDevice device(memory);
    const auto bystander = use(device.cache, memory.pages(5));
    use(device.cache, memory.pages(0));
    bool inside = false;
    device.deregistering = [&](Range) {
        REQUIRE(!std::exchange(inside, true));
        memory.release(memory.pages(5));
        return inside = false;
    };
    memory.release(memory.pages(0));
    REQUIRE(!same(bystander, use(device.cache, memory.pages(5))) && !device.holds(bystander));
}

TEST(a_quiesce_leaves_nothing_idle) {
    const ModelDevice device(memory);
    use(device.cache, memory.pages(0));
    const auto held = acquire(device.cache, memory.pages(1));
    REQUIRE(!quiesce(10'000));
    REQUIRE(device.pins().size() == 1);
    put(held);
    use(device.cache, memory.pages(2));
    REQUIRE(device.pins().empty());
    REQUIRE(!resume());
    REQUIRE(device.holds(use(device.cache, memory.pages(2))));
}

TEST(the_checking_mode_learns_of_the_very_bytes_in_use) {
    const ModelDevice device(memory);
    const Range bytes = Range::at(memory.pages(0).begin + 64, 64);
    use(device.cache, bytes);
    REQUIRE(!registration_in_use(bytes));
    const auto held = acquire(device.cache, bytes);
    REQUIRE(registration_in_use(bytes));
    REQUIRE(!registration_in_use(Range::at(bytes.end, 64)));
    put(held);
}

TEST(a_dropped_flag_empties_the_cache_and_ends_its_caching) {
    const ModelDevice device(memory);
    use(device.cache, memory.pages(0));
    const auto held = acquire(device.cache, memory.pages(1));
    drop_coverage(PINMALLOC_SEES_FILES);
    REQUIRE(device.pins().size() == 1 && device.holds(use(device.cache, memory.pages(0))));
    coverage &= ~unsigned{PINMALLOC_SEES_MAPPINGS};
    drop_coverage(PINMALLOC_SEES_MAPPINGS);
    put(held);
    use(device.cache, memory.pages(0));
    REQUIRE(device.pins().empty());
    REQUIRE(pinmalloc_cache_counter(device.cache, PINMALLOC_CACHE_CACHING) == 0);
}

TEST(a_deferred_back_end_is_never_called_from_a_release) {
    const ModelDevice device(memory, {}, PINMALLOC_BACKEND_DEFERRED);
    use(device.cache, memory.pages(9));
    const auto released = use(device.cache, memory.pages(0));
    memory.release(memory.pages(0));
    REQUIRE(device.holds(released));
    use(device.cache, memory.pages(9));
    REQUIRE(!device.holds(released));
}

TEST(a_miss_retries_refused_deregistrations_only_while_they_succeed) {
    ModelDevice device(memory);
    for (size_t page = 0; page < 100; ++page) use(device.cache, memory.pages(page));
    int calls = 0;
    device.deregistering = [&](Range) { return ++calls, EBUSY; };
    memory.release(memory.pages(0, 100));
    calls = 0;
    use(device.cache, memory.pages(200));
    ck_assert_int_eq(calls, 1);
    device.deregistering = nullptr;
    use(device.cache, memory.pages(202));
    REQUIRE(device.pins().size() == 2);
}

// Round 0 says so with the flag, round 1 with EEXIST, and round 2 only with a vague error.
TEST_WITH(idle_registrations_give_way_where_overlaps_are_refused, 3, 60) {
    ModelDevice device(memory, {}, round == 0 ? PINMALLOC_BACKEND_NO_OVERLAPS : 0);
    const int code = round == 2 ? EIO : EEXIST;
    int refusals = 0;
    device.registering = [&](Range range) {
        for (const auto& [key, pin] : device.pins()) {
            if (pin.range.overlaps(range)) return ++refusals, code;
        }
        return 0;
    };
    use(device.cache, memory.pages(0, 4));
    const auto whole = acquire(device.cache, memory.pages(2, 8));
    REQUIRE(same(whole, use(device.cache, memory.pages(3))));
    expect_refusal(device.cache, memory.pages(9, 2), code, "refuses overlaps");
    put(whole);
    // These two would not overlap without a cache, so they must not with one.
    refusals = 0;
    const auto inside = acquire(device.cache, memory.pages(2, 2));
    use(device.cache, memory.pages(8, 4));
    put(inside);
    REQUIRE(refusals == 0 && same(inside, use(device.cache, memory.pages(2, 2))));
}

// In round 1 the device counts in pages, so only one of the two can be registered at a time.
TEST_WITH(buffers_that_share_a_page_fare_as_without_a_cache_where_overlaps_are_refused, 2, 60) {
    ModelDevice device(memory, {}, PINMALLOC_BACKEND_NO_OVERLAPS);
    device.registering = [&](Range range) {
        for (const auto& [key, pin] : device.pins()) {
            if (pin.range.overlaps(round == 1 ? range.whole_pages() : range)) return EEXIST;
        }
        return 0;
    };
    const Range low = Range::at(memory.pages(0).begin, page_size() + 100);
    const Range high = Range::at(low.end, 5000);
    const auto first = acquire(device.cache, low);
    if (round == 1) put(first);
    const auto second = use(device.cache, high);
    if (round == 0) put(first);
    REQUIRE(same(second, use(device.cache, high)));
    REQUIRE(same(first, use(device.cache, low)) == (round == 0));
    memory.release(memory.pages(1));
    REQUIRE(device.pins().empty());
}

TEST(the_statistics_say_why_a_registration_was_not_kept) {
    const ModelDevice device(memory);
    use(device.cache, memory.pages(0, 3));
    use(device.cache, memory.pages(4), PINMALLOC_ACCESS_PRIVATE);
    {
        const Report report(memory.pages(0, 9));
        for (int i = 0; i < 2; ++i) use(device.cache, memory.pages(8));
    }
    REQUIRE(process_tally.uncached_private == 1 && process_tally.uncached_during_release == 2);
    REQUIRE(process_tally.pinned_bytes.now == 0 &&
            process_tally.pinned_bytes.peak == 4 * page_size());
    REQUIRE(process_tally.register_nanoseconds > 0 && current_record()->registrations_lost == 1);
}

// There are more entries than a reader slot has counts for.
TEST(many_holds_on_many_entries_are_all_counted) {
    const ModelDevice device(memory);
    const auto range = [](size_t i) { return memory.pages(i % 50, 1 + i / 50); };
    std::vector<pinmalloc_registration> held;
    held.reserve(3000);
    for (size_t i = 0; i < 3000; ++i) use(device.cache, range(i), remote_read);
    for (size_t i = 0; i < 3000; ++i) held.push_back(acquire(device.cache, range(i), remote_read));
    REQUIRE(pinmalloc_cache_counter(device.cache, PINMALLOC_CACHE_HITS) == 3000);
    pinmalloc_cache_flush(device.cache);
    for (const auto& hold : held) {
        REQUIRE(device.holds(hold));
        put(hold);
        REQUIRE(!device.holds(hold));
    }
}

TEST(a_new_cache_inherits_nothing_from_a_destroyed_one) {
    for (int i = 0; i < 2; ++i) {
        const ModelDevice device(memory);
        for (int turn = 0; turn < 3; ++turn)
            REQUIRE(device.holds(use(device.cache, memory.pages(0))));
        REQUIRE(pinmalloc_cache_counter(device.cache, PINMALLOC_CACHE_HITS) == 2);
    }
    REQUIRE(process_tally.cache_hits == 4);
}

TEST(unwatched_memory_is_registered_each_time_unless_the_caller_vouches) {
    const ModelDevice device(memory);
    unwatched = memory.pages(3);
    const auto neighbour = use(device.cache, memory.pages(0, 3));
    for (int i = 0; i < 2; ++i) REQUIRE(!device.holds(use(device.cache, memory.pages(2, 2))));
    REQUIRE(device.holds(neighbour) && process_tally.uncached_unwatched == 2);

    const auto vouched = use(device.cache, unwatched, local_write | PINMALLOC_ACCESS_VOUCHED);
    REQUIRE(device.pin_of(vouched).access == local_write);
    REQUIRE(same(vouched, use(device.cache, unwatched, local_write | PINMALLOC_ACCESS_VOUCHED)));
    memory.release(unwatched);
    REQUIRE(!device.holds(vouched));
}
