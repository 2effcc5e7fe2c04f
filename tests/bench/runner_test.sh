#!/bin/bash
# The allocator benchmark must refuse figures that mean nothing, and get its sums right.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"
cd "$top_builddir" || exit

runner() { PYTHONPATH=$top_srcdir/bench/heap python3 -B -m runner "$@" --output "$scratch"; }
time_briefly() { runner speed --allocators glibc --rounds 1 --seconds 0 --no-control --scale 0.01 "$@"; }

# refuses MESSAGE ARGUMENT...
refuses() {
    if time_briefly "${@:2}" 2>"$scratch/errors"; then return 1; fi
    cat "$scratch/errors"
    grep -qF "$1" "$scratch/errors"
}

# refuses_library MESSAGE WORKLOAD: for the library whose C source is on the standard input.
refuses_library() {
    $CC -w -fno-builtin -shared -fPIC -x c -o "$scratch/fake.so" -
    refuses "$1" --workloads "$2" --library "fake=$scratch/fake.so"
}

# An allocator that never reuses a block, and that steps on by $1 bytes for one of `size`.
bump_allocator() {
    echo "static _Alignas(16) char heap[1 << 28], *next = heap;
          void *malloc(unsigned long size) { char *block = next; next += $1; return block; }
          void free(void *block) {}"
}

unloadable_library() {
    echo 'no library' >"$scratch/text.so"
    refuses 'text does not serve malloc: glibc does' -w pairs -l "text=$scratch/text.so"
}

library_that_forwards() {
    refuses_library 'fake does not serve malloc: glibc does' pairs <<<'
        void *__libc_malloc(unsigned long);
        void *malloc(unsigned long size) { return __libc_malloc(size); }'
}

overlapping_blocks() {
    bump_allocator 'size < 128 ? 16 : (size + 15) & ~15' |
        refuses_library 'a block was overwritten' pairs
}

changed_output() {
    {
        bump_allocator '(size + 15) & ~15'
        echo '#include <unistd.h>'
        echo '__attribute__((constructor)) void greet(void) { write(1, "1", 1); }'
    } | refuses_library 'the output of pairs changed' pairs
}

every_synthetic_workload_repeats_itself() {
    local names
    names=$(bench/heap/workload --list | cut -d' ' -f1 | paste -sd,)
    time_briefly --workloads "$names" --rounds 2
    grep -q '^| 64-threads ' "$scratch/speed.md"
}

short_runs_are_repeated() {
    time_briefly --workloads pairs --seconds 0.3
    python3 -c 'import json, sys
walls = [run["wall"] for run in json.load(sys.stdin)["samples"]["pairs"]["glibc"]]
assert sum(walls[:-1]) < 0.3 <= sum(walls)' <"$scratch/speed.json"
}

peak_rss_leaves_out_the_runner() {
    PYTHONPATH=$top_srcdir/bench/heap python3 -B -c '
from runner.allocators import Allocator
from runner.process import run
ballast = b"x" * (64 << 20)
assert run(Allocator("glibc", None), ["true"]).rss < 32'
}

tuned_peers_get_their_own_table() {
    runner speed --allocators 'glibc*,pinmalloc' --workloads pairs --rounds 1 --seconds 0 --no-control --scale 0.01
    sed -n '/^## Beside the tuned peers/,$p' "$scratch/speed.md" | grep -q '| glibc-tuned |'
    if sed '/^## Beside the tuned peers/q' "$scratch/speed.md" | grep -q glibc-tuned; then false; fi
}

every_call_is_timed() {
    local row
    for row in $(bench/heap/time-calls --list); do
        [[ $(bench/heap/time-calls "$row" 1) == [0-9]*.* ]]
    done
}

# Each malloc of this library counts to 20,000 first. It has no malloc_usable_size.
a_slow_call_misses_the_target() {
    bump_allocator '(size + 15) & ~15; for (volatile int i = 0; i < 20000; ++i)' |
        $CC -w -fno-builtin -shared -fPIC -x c -o "$scratch/slow.so" -
    runner calls -a glibc -l "slow=$scratch/slow.so" -w malloc/16,usable-size/100 -r 1
    grep '^- MISSED: slow ÷ .*(malloc/16 [0-9.]*)$' "$scratch/calls.md"
    grep -E '^\| usable-size/100 \| +[0-9.]+ \| +\|$' "$scratch/calls.md"
}

runs_as_an_ordinary_user() {
    "$top_srcdir/bench/as-user" grep -x 'CapEff:.0*' /proc/self/status
    (($("$top_srcdir/bench/as-user" bash -c 'ulimit -Hl') <= 8192))
}

# glibc's calls, of which each malloc also adds to one counter under one mutex.
sharing_is_counted() {
    local calls locks writes busiest
    $CC -w -O2 -fno-builtin -shared -fPIC -Wl,-z,now -x c -o "$scratch/locked.so" - <<<'
        #include <pthread.h>
        void *__libc_malloc(unsigned long);
        static _Alignas(64) pthread_mutex_t mutex;
        static _Alignas(64) volatile long counter;
        void *malloc(unsigned long size) {
            pthread_mutex_lock(&mutex), ++counter, pthread_mutex_unlock(&mutex);
            return __libc_malloc(size);
        }'
    read -r calls locks writes busiest < <(LD_PRELOAD=$scratch/locked.so bench/heap/count-sharing small 4 4)
    echo "$calls $locks $writes $busiest"
    ((locks == calls / 2 && busiest >= calls && writes >= busiest + locks))
}

a_steady_state_shares_next_to_nothing() {
    local calls locks writes
    read -r calls locks writes _ < <(LD_PRELOAD=.libs/libpinmalloc.so bench/heap/count-sharing small 4)
    echo "$calls $locks $writes"
    ((calls > 0 && locks < calls / 2000 && writes < calls / 50))
}

verdicts_follow_from_the_samples() {
    python3 "$top_srcdir/tests/bench/known_results.py" >"$scratch/known.json"
    runner report "$scratch/known.json" | tee "$scratch/report"
    grep -q "^- met: mean CPU time .*: 0.5, limit 0.9 (jemalloc)" "$scratch/report"
    grep -q "^- MISSED: CPU time .*: 2, limit 1.15 (ahead: jemalloc on large 2.00)" "$scratch/report"
    grep -q "^- MISSED: peak RSS .*: 1.6, limit 1.5 (large)" "$scratch/report"
    grep -q "^- MISSED: jemalloc against itself.*: 1.25, limit 1.05 (small)" "$scratch/report"
    grep -q '^| large .* failed ' "$scratch/report"
    python3 -c 'import sys, xml.dom.minidom as dom; dom.parse(sys.argv[1])' "$scratch/speed.svg"
}

check_with python3 'a library that does not load is refused' unloadable_library
check_with python3 'a library that forwards to glibc is refused' library_that_forwards
check_with python3 'a workload that finds a block overwritten stops the run' overlapping_blocks
check_with python3 'a workload whose output changes stops the run' changed_output
check_with python3 'a misspelt workload is refused' refuses "no workload matches 'pears'" -w pears
check_with python3 'every synthetic workload repeats itself' every_synthetic_workload_repeats_itself
check_with python3 'short runs are repeated until they fill their seconds' short_runs_are_repeated
check_with python3 'peak RSS leaves out the runner' peak_rss_leaves_out_the_runner
check_with python3 'the verdicts follow from the samples' verdicts_follow_from_the_samples
check_with python3 'tuned peers get their own table' tuned_peers_get_their_own_table
check 'every row of the table of calls runs' every_call_is_timed
check_with python3 'a slow call misses its target, and a missing one has no figure' \
    a_slow_call_misses_the_target
check 'the benchmarks get no more rights than an ordinary user' runs_as_an_ordinary_user
if [[ $(uname -m) == x86_64 ]]; then
    check 'a shared lock and a shared line are counted' sharing_is_counted
    check 'a steady state shares next to nothing' a_steady_state_shares_next_to_nothing
fi
finish
