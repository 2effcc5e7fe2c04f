# shellcheck shell=bash
# For the tests of real MPIs. Each rank leaves its statistics, which show whose heap it ran on.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

copy_command
mkdir -m 777 "$scratch/work"
cd "$scratch/work" || exit
export HOME=$PWD TMPDIR=$PWD PINMALLOC_STATS_FILE=$PWD/rank-%r.json

# build MPICC OUTPUT OPTION...: of $source, which is exchange.c unless it is set.
build() { "$1" -O2 -fno-builtin "$top_srcdir/tests/mpi/${source:-exchange.c}" -o "$2" "${@:3}"; }
build_linked() {
    build "$1" "$2" -L"$scratch/.libs" -Wl,-rpath,"$scratch/.libs",--no-as-needed -lpinmalloc
}

# ran_on_our_heap CONDITION: true of both ranks' statistics.
ran_on_our_heap() {
    jq -es "map(.rank) == [0, 1] and all($1)" rank-0.json rank-1.json
    rm rank-[01].json
}

# exchanges COMMAND...: every byte arrives, although the heap gave buffers back.
exchanges() {
    rm -f rank-*.json
    "$@" | grep -E '^[0-9]+ rounds, 0 wrong words'
    ran_on_our_heap '.released_bytes > 4e6'
}
