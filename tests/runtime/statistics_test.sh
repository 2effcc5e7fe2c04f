#!/bin/bash
# Statistics at exit.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

copy_command
cd "$scratch" || exit
$CC -fno-builtin -I"$top_srcdir/include" "$top_srcdir/tests/tools/releaser.c" -o releaser \
    -L.libs -lpinmalloc -Wl,-rpath,"$scratch/.libs"

figures_are_true() {
    "$pinmalloc" run --stats=json ./releaser 2>&1 | jq -es 'length == 1 and (.[0] |
        .rank == null and .heap_used_bytes >= 8 * 1048576 and .heap_used_bytes < 16 * 1048576 and
        .heap_mapped_bytes >= .heap_used_bytes and .released_bytes >= 16 * 1048576 and
        .reported_bytes >= 16 * 1048576 and .reports >= 1 and .handler_nanoseconds >= 1e7 and
        .cache_hits == 0)'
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
else
    skip "statistics" "this memory manager leaves malloc alone"
fi
finish
