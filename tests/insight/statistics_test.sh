#!/bin/bash
# Statistics, on standard error and in files.
# shellcheck source=tests/support/tap.sh
# shellcheck disable=SC2016 # The dollars are jq's, or an inner shell's.
. "${top_srcdir:?}/tests/support/tap.sh"

copy_command
cd "$scratch" || exit
for program in tools/releaser insight/grower; do
    $CC -fno-builtin -I"$top_srcdir/include" "$top_srcdir/tests/$program.c" -o "${program#*/}" \
        -L.libs -lpinmalloc -Wl,-rpath,"$scratch/.libs"
done

figures_are_true() {
    "$pinmalloc" run --stats=json ./releaser 2>&1 | jq -es 'length == 1 and (.[0] |
        .rank == null and .heap_used_bytes >= 8 * 1048576 and .heap_used_bytes < 16 * 1048576 and
        .heap_mapped_bytes >= .heap_used_bytes and .released_bytes >= 16 * 1048576 and
        .reported_bytes >= 16 * 1048576 and .reports >= 1 and .handler_nanoseconds >= 1e7 and
        .cache_hits == 0 and .format_version == 3 and .verbs_registrations == null and
        .finished and .handler_registered and .coverage % 2 == 1 and .loading == "preloaded")'
}

text_is_the_default() {
    "$pinmalloc" run --stats ./releaser 2>said
    [[ $(grep -c 'statistics of releaser' said) == 1 ]]
    grep -E '^  released_bytes +[0-9]{8}$' said
}

off_unless_asked() { [[ -z $("$pinmalloc" run ./releaser 2>&1) ]]; }

each_rank_has_a_file() {
    PMI_RANK=7 "$pinmalloc" run --stats-file 'a "b" 100%%-%r-%h.json' ./releaser
    jq -e '.rank == 7' "a \"b\" 100%-7-$HOSTNAME.json"
}

tilde_is_home() {
    mkdir home
    HOME=$PWD/home "$pinmalloc" run --stats-file=~/stats ./releaser
    grep released_bytes home/stats
}

each_process_has_a_file() {
    local file
    mkdir each
    PINMALLOC_STATS_FILE=each/%p.json ./releaser
    [[ $(find each -type f | wc -l) == 2 ]]
    for file in each/*; do [[ each/$(jq .pid "$file").json == "$file" ]]; done
}

unwritable_file_loses_nothing() {
    "$pinmalloc" run --stats-file=missing/stats ./releaser 2>said
    grep 'cannot write statistics to missing/stats: No such file' said
    grep released_bytes said
}

streams_keep_their_contents() {
    echo earlier | tee out >errors
    "$pinmalloc" run --stats-file=/dev/stdout ./releaser >>out
    "$pinmalloc" run --stats-file=errors ./releaser 2>>errors
    [[ $(grep -cE 'earlier|released_bytes' out errors | xargs) == "out:2 errors:2" ]]
}

old_file_is_replaced() {
    seq 1000 >old.json
    "$pinmalloc" run --stats-file=old.json ./releaser
    jq -es 'length == 1' old.json
}

data_stays_clean() {
    "$pinmalloc" run --stats ./releaser "$scratch/data"
    [[ -e data && ! -s data ]]
}

# The jemalloc manager keeps no peak.
has_peak() { ! grep -qx mallctl "$top_builddir/libpinmalloc.exports"; }

# peak_is FILE MIB: to a tenth.
peak_is() { jq -e ".peak_used_bytes / 1048576 / $2 | . > 0.9 and . < 1.1" "$1"; }

survives_a_kill() {
    local size
    for size in 11 12 13 14 23 50 211; do
        PINMALLOC_STATS_FILE=killed.json ./grower $size kill || [[ $? == 137 ]]
        peak_is killed.json $size
        jq -e "(.finished or .handler_registered | not) and .loading == \"linked\" and
            .peak_rss_bytes > $size * 0.9 * 1048576" killed.json
    done
}

# never_half_written [WRAPPER]
never_half_written() {
    local grower text reads=0
    mkdir -p whole
    PINMALLOC_STATS_FILE=whole/stats.json ./grower 0 kill || [[ $? == 137 ]]
    PINMALLOC_STATS_FILE=whole/stats.json "$@" ./grower 400 &
    grower=$!
    while kill -0 $grower 2>/dev/null; do
        read -r text <whole/stats.json
        [[ $text == '{"pid"'*'}' ]]
        ((++reads))
    done
    wait $grower
    [[ $reads -gt 10 && $(ls -A whole) == stats.json ]]
}

whole_without_exchange() {
    $CC "$top_srcdir/tests/insight/no_exchange.c" -o no_exchange
    never_half_written ./no_exchange
    jq -e .finished whole/stats.json
}

# In a container, each run has the same process id.
killed_writer_is_no_obstacle() {
    mkdir left
    bash -c 'touch left/.stats.json.$$; PINMALLOC_STATS_FILE=left/stats.json exec ./grower 0 kill' ||
        [[ $? == 137 ]]
    [[ $(ls -A left) == stats.json ]]
}

folder_stays() {
    mkdir -p folder/inside
    "$pinmalloc" run --stats-file=folder ./grower 20 2>said
    grep 'cannot write statistics to folder: Is a directory' said
    [[ -d folder/inside ]]
}

# keeps_the_ranks_figures MIB SCRIPT
keeps_the_ranks_figures() {
    local shell
    for shell in bash sh; do
        "$pinmalloc" run --stats-file=wrapped.json -- $shell -c "$2"
        jq -e '.program == "grower" and .finished' wrapped.json
        (($1 == 0)) || peak_is wrapped.json "$1"
    done
}

next_run_replaces_a_bigger() {
    "$pinmalloc" run --stats-file=again.json ./grower 40
    "$pinmalloc" run --stats-file=again.json -- bash -c './grower 20; :'
    peak_is again.json 20
}

one_file_without_a_rank() {
    mkdir loop
    "$pinmalloc" run --stats-file=loop/%r.json -- bash -c 'for n in 5 20 9; do (./grower $n; :); done'
    [[ $(find loop -type f | wc -l) == 1 ]]
    peak_is loop/pid*.json 20
    # A launcher that we do not know starts its ranks in this way.
    "$pinmalloc" run --stats-file=loop/%r.json ./grower 1
    [[ $(find loop -type f | wc -l) == 2 ]]
}

# The heap is not called while it holds its 64 MiB, nor in the time after.
use_over_time() {
    $CC -fno-builtin -x c - -o phases <<<'#include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        int main(void) {
            usleep(100000);
            char* block = memset(malloc(64 << 20), 1, 64 << 20);
            usleep(500000), free(block), usleep(100000);
        }'
    PINMALLOC_HUGE_PAGES=off "$pinmalloc" run --stats-file=phases.json ./phases
    jq -e --argjson page "$(getconf PAGESIZE)" '(.used_bytes_by_step | map(. >= 64 * 1048576)) as $high |
        ($high | length) as $steps | $steps > 32 and $steps <= 64 and
        ($high[0] or $high[-1] | not) and ($high | map(select(.)) | length) * .step_nanoseconds >= 5e8 and
        (.peak_huge_page_bytes > 0 or .page_faults >= 64 * 1048576 / $page)' phases.json
}

huge_pages_are_seen() {
    $CC -x c - -o huge <<<'#include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        int main(void) {
            char line[99], *map = mmap(0, 40 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            madvise(map, 40 << 20, MADV_HUGEPAGE), memset(map, 1, 40 << 20);
            FILE* sums = fopen("/proc/self/smaps_rollup", "r");
            for (long size; fgets(line, sizeof line, sums);)
                if (sscanf(line, "AnonHugePages: %ld", &size) == 1) printf("%ld", size * 1024);
        }'
    "$pinmalloc" run --stats-file=huge.json ./huge >size
    jq -e --slurpfile size size '.peak_huge_page_bytes >= $size[0] and
        .peak_huge_page_bytes <= .peak_rss_bytes' huge.json
}

# The second library stands for a module that an MPI loads late. The first is only called.
registrations_are_counted() {
    $CC -shared -fPIC -x c - -o libverbs.so <<<'
        long ibv_reg_mr_iova2(long a, long b, long c, long d, long e) { return a + b + c + d + e; }
        long ibv_reg_mr(long a, long b, long c, long d) { return ibv_reg_mr_iova2(a, b, c, 0, d); }'
    $CC -shared -fPIC -x c - -o module.so -L. -lverbs -Wl,-rpath,"$PWD" <<<'long ibv_reg_mr(long, long, long, long);
        long ibv_reg_mr_iova2(long, long, long, long, long);
        int work(void) { return ibv_reg_mr(1, 2, 3, 4) + ibv_reg_mr_iova2(1, 2, 3, 4, 5) != 25; }'
    $CC -x c - -o host -ldl <<<'#include <dlfcn.h>
        int main(void) {
            int (*work)(void) = (int (*)(void))dlsym(dlopen("./module.so", RTLD_LAZY), "work");
            return work() + work() + work();
        }'
    "$pinmalloc" run --stats-file=verbs.json ./host
    jq -e '.verbs_registrations == 6' verbs.json
}

job_in_the_name() {
    SLURM_JOB_ID=4711 PMI_RANK=0 "$pinmalloc" run --stats-file=%j-%r.json ./grower 1
    jq -e '.job == "4711"' 4711-0.json
    PBS_JOBID=../up "$pinmalloc" run --stats-file=%j.json ./grower 1
    jq -e '.job == "../up"' .._up.json
}

names_stay_text() {
    local name=$'a"b\\c\n\xff'
    cp grower "$name"
    SLURM_JOB_ID=$'"}\e' PINMALLOC_STATS_FILE=names.json "./$name" 1
    jq -e '.program == "a\"b\\c\n\ufffd" and .job == "\"}\u001b"' names.json
    iconv -f UTF-8 -t UTF-8 names.json
}

# bash takes a descriptor that it finds open for one of its own, and puts it back.
descriptors_are_the_programs() {
    local number
    for number in 3 10 100 200 255 1000; do
        "$pinmalloc" run --stats -- bash -c "exec $number>chosen; echo data >&$number" 2>said
        [[ $(<chosen) == data ]]
    done
    ls /proc/self/fd >without
    "$pinmalloc" run --stats --profile=heap ls /proc/self/fd | diff without -
}

outlives_an_atexit_close() {
    "$pinmalloc" run --stats ls 2>&1 >/dev/null | grep released_bytes
}

link_stays_a_link() {
    ln -s target.json link.json
    "$pinmalloc" run --stats-file=link.json ./releaser
    [[ -L link.json ]]
    jq -e .finished target.json
}

if replaces_malloc; then
    check_with jq "the figures are true, and outlive standard error" figures_are_true
    check "text is the default" text_is_the_default
    check "nothing is written unless asked for" off_unless_asked
    check_with jq "each rank has a file, in the first working directory" each_rank_has_a_file
    check "a tilde, which the shell leaves in an option, is the home folder" tilde_is_home
    check_with jq "with %p, a forked child has its own" each_process_has_a_file
    check "an unwritable file is named, and nothing is lost" unwritable_file_loses_nothing
    check "a file that is also standard output or error keeps its contents" \
        streams_keep_their_contents
    check_with jq "any other is replaced" old_file_is_replaced
    check "a file that took the number of standard error stays clean" data_stays_clean
    check "every descriptor is the program's to choose" descriptors_are_the_programs
    check "they outlive a close of standard error at exit" outlives_an_atexit_close
    check_with jq "a link is written through" link_stays_a_link
    check "a folder of that name stays" folder_stays
    check "what a killed writer left is no obstacle" killed_writer_is_no_obstacle
    if has_peak; then
        check_with jq "the peak survives a kill" survives_a_kill
        check "the file is never half written" never_half_written
        check_with jq "nor where files cannot be exchanged" whole_without_exchange
        check_with jq "a wrapping shell leaves its rank's figures" \
            keeps_the_ranks_figures 30 'ls; ./grower 30; ./grower 5; ls; :'
        check_with jq "even those of a tiny rank" keeps_the_ranks_figures 0 './grower 0; :'
        check_with jq "the next run replaces them" next_run_replaces_a_bigger
        check_with jq "without a rank, a shell loop leaves one file" one_file_without_a_rank
        check_with jq "the heap's use over time, and the faults" use_over_time
        check_with jq "memory on huge pages" huge_pages_are_seen
        check_with jq "calls of ibv_reg_mr, each counted once" registrations_are_counted
        check_with jq "%j is the job's id" job_in_the_name
        check_with jq "names stay text" names_stay_text
    fi
else
    skip "statistics" "this memory manager leaves malloc alone"
fi
finish
