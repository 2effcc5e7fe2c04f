#!/bin/bash
# The profiler, through pinmalloc report and pprof.
# shellcheck source=tests/support/tap.sh
# shellcheck disable=SC2016 # The dollars are jq's.
. "${top_srcdir:?}/tests/support/tap.sh"
grep -q 'define HAVE_JANSSON' "$top_builddir/config.h" || skip_all "Jansson is not installed"
grep -q 'define HAVE_DW' "$top_builddir/config.h" || skip_all "libdw is not installed"
command -v jq >/dev/null || skip_all "jq is not installed"

copy_command
cd "$scratch" || exit
sources=$top_srcdir/tests/insight
flags=(-O2 -gdwarf-4 -fomit-frame-pointer -fno-optimize-sibling-calls -fno-builtin)
$CC "${flags[@]}" "$sources/holder.c" -o holder -pthread -ldl

# profile COMMAND...
profile() {
    rm -f heap heap.*
    timeout 60 "$pinmalloc" run --profile=heap -- "$@"
}

# shows CONDITION [ARGUMENT...]: true of the report's profile. `near` is within a tenth, in MiB.
shows() {
    "$pinmalloc" report "${@:2}" heap
    "$pinmalloc" report --json "${@:2}" heap | jq -e '
        def near($mib): (. // 0) / 1048576 / $mib | . > 0.9 and . < 1.1;
        def of($name): first(.[] | select(.function == $name)) // {};
        .profile | '"$1"
}

peak_is_shared_out() {
    shows '.peak | .[0].function == "hold_small" and (.[0].bytes | near(60)) and
        (of("hold_zeroed").bytes | near(16)) and (of("hold_grown").bytes | near(12)) and
        (of("scratch").bytes // 0) < 1048576'
}

peak_and_exit() {
    profile ./holder mixed
    peak_is_shared_out
    shows '.peak | of("hold_large") | .bytes == 8 * 1048576 and (.source | test("^holder.c:[0-9]+$"))'
    shows '.exit | .[0].function == "leak" and (map(.bytes) | add | near(5))'
}

survives_a_kill() {
    profile ./holder killed || [[ $? == 137 ]]
    peak_is_shared_out
    shows '.exit == []'
}

frees_by_other_threads() {
    profile ./holder threads
    shows '(.peak[0].bytes | near(48)) and .peak[0].callers[0] == "in_thread" and
        (.exit | map(.bytes) | add | near(5))'
}

# holds SCENARIO FUNCTION MIB
holds() {
    profile ./holder "$1"
    shows ".peak[0] | .function == \"$2\" and (.bytes | near($3))"
}

# They hold 15 MiB, which is as many samples.
early_callers_are_not_inflated() {
    profile ./holder returning
    shows '(.peak | of("hold_at_256_places").bytes // 0) < 48 * 1048576'
}

under_a_layer() {
    PINMALLOC_CHECK=on profile ./holder threads
    shows '(.peak[0].bytes | near(48)) and (.exit | map(.bytes) | add | near(5))'
}

# is_called_by SCENARIO FUNCTION CALLERS
is_called_by() {
    profile ./holder "$1"
    shows ".peak[0] | .function == \"$2\" and .callers[:2] == $3"
}

through_three_languages() {
    gfortran "${flags[@]}" -c "$sources/languages.f90" -o solve.o
    $CXX "${flags[@]}" "$sources/languages.cc" solve.o -o languages "$(gfortran -print-file-name=libgfortran.so)"
    profile ./languages
    shows '.peak | (.[0].function | test("mesh::refine<double>")) and (.[0].bytes | near(40)) and
        .[0].callers[:3] == ["build_mesh", "solve", "main"] and of("solve").bytes == 16 * 1048576'
}

# They are of one size, so the second takes the place of the first.
unloaded_plugins() {
    local name
    for name in first other; do
        echo "#include <stdlib.h>
            void* in_$name(size_t size) { return malloc(size); }" |
            $CC "${flags[@]}" -shared -fPIC -x c - -o $name.so
    done
    profile ./holder plugins
    (cd / && "$pinmalloc" report "$scratch/heap" | grep in_other)
    shows '.peak | map([.function, .bytes / 1048576, .callers[0]])[:2] ==
        [["in_first", 30, "call_plugin"], ["in_other", 20, "call_plugin"]]'
}

releases_without_a_cache() {
    profile ./holder unmap
    shows '.released | of("unmapper").bytes == 40 * 1048576'
}

lost_registrations() {
    $CC "${flags[@]}" -I"$top_srcdir/include" "$sources/loser.c" -o loser \
        -L.libs -Wl,-rpath,"$scratch/.libs" -lpinmalloc-cache -lpinmalloc
    profile ./loser
    shows '.lost_registrations | map([.function, .count]) == [["culprit", 200]]'
    "$pinmalloc" report --json heap | jq -e '.processes[0] | .cache_hits == 199 and
        .peak_pinned_bytes == 2 * 1048576 and .register_nanoseconds >= 201 * 1e5 and
        .uncached_private == 1 and .handler_registered'
}

endless_stacks() {
    profile ./holder wander
    shows '.peak[0].function == "hold_large"'
    "$pinmalloc" report --json heap | jq -e '.processes[0].peak_rss_bytes < 30e6'
}

at_the_bound() {
    profile ./holder sprawl
    [[ $(grep -c '^# exit' heap) -le 16385 ]]
    shows '.peak[0].function == "hold_large" and (.released | map(.bytes) | add >= 39999 * 4096)'
    "$pinmalloc" report heap | grep 'too many different stacks'
}

looks_past_wrappers() {
    profile ./holder wrapped
    shows '.peak[:3] | map([.function, .bytes / 1048576, .wrapper]) ==
        [["allocate_mesh", 30, "checked_malloc"], ["read_input", 20, "fetch"], ["make_index", 10, "fetch"]]'
    shows '.peak[0] | .function == "main" and .bytes == 50 * 1048576' --look-past='*_mesh' --look-past read_input
}

looks_past_a_stripped_librarys_insides() {
    $CC "${flags[@]}" -s -shared -fPIC -x c - -o first.so <<<'#include <stdlib.h>
        __attribute__((noinline)) static void* inside(size_t size) { return malloc(size); }
        void* in_first(size_t size) { return inside(size); }
        void* in_other(size_t size) { return inside(size); }'
    cp first.so other.so
    profile ./holder plugins
    shows '.peak[:2] | map(.function) == ["in_first", "in_other"]'
}

# shows_growth SCENARIO
shows_growth() {
    PMI_RANK=2 PINMALLOC_PROFILE_SIGNAL=SIGusr2 profile ./holder "$1"
    shows '(.growth | .[0].function == "hold_zeroed" and (map(.bytes) | add | near(20))) and
        (.snapshot[0].bytes == 40 * 1048576) and .peak[0].bytes == 50 * 1048576' heap.2 heap.1
    "$pinmalloc" report --json heap.1 heap.2 | jq -e '.unfinished == [] and (.processes | length == 1)'
}

no_request_is_lost() {
    rm -f heap.*
    timeout 60 "$pinmalloc" run --profile=heap --profile-signal=USR2 ./holder locked
    "$pinmalloc" report --json heap.30 | jq -e '.processes[0].snapshot == 30'
}

bad_signals_are_refused() {
    local signal
    for signal in KILL SEGV 11 99 RTMIN+99 RTMIN3 user; do
        "$pinmalloc" run --profile=heap --profile-signal=$signal true 2>said || [[ $? == 125 ]]
        grep "takes a signal that can be handled.*not '$signal'" said
    done
    "$pinmalloc" run --profile-signal=rtmin+1 true 2>said || [[ $? == 125 ]]
    grep 'needs --profile' said
    PINMALLOC_PROFILE_SIGNAL=USR2 "$pinmalloc" run true 2>said
    grep 'needs PINMALLOC_PROFILE_FILE' said
}

exit_is_after_destructors() {
    $CC "${flags[@]}" -shared -fPIC -x c - -o libtable.so <<<'#include <stdlib.h>
        static void* table;
        __attribute__((constructor)) static void make(void) { table = malloc(64 << 20); }
        __attribute__((destructor)) static void drop(void) { free(table); }'
    LD_PRELOAD=$PWD/libtable.so profile ./holder
    shows '.peak[0].function == "make" and (.exit | map(.bytes) | add | near(5))'
}

rebuilt_program() {
    cp holder rebuilt
    profile ./rebuilt realigned
    strip --strip-debug rebuilt
    shows '.peak[0].function == "hold_large"'
    $CC -O1 "$sources/holder.c" -o rebuilt -pthread -ldl
    "$pinmalloc" report heap 2>&1 | grep 'rebuilt has changed since'
    shows '.peak[0].function | startswith("rebuilt (changed)+0x")'
}

stripped_program() {
    strip -o stripped holder
    profile ./stripped realigned
    shows '.peak[0].function | test("^stripped\\+0x[0-9a-f]+$")'
}

# opens_in PPROF
opens_in() {
    profile ./holder mixed
    "$1" --text holder heap 2>&1 | tee said
    grep -m 1 -E '^ *[0-9.]+(MB)? +[0-9.]+%' said | grep -E '^ *(5[4-9]|6[0-5])\..* hold_small'
}

check "the peak and the exit, by function" peak_and_exit
check "the peak survives a kill" survives_a_kill
check "blocks that another thread frees" frees_by_other_threads
check "blocks that realloc leaves in place" holds trimmed hold_trimmed 20
check "blocks among 200 times as many that are freed at once" holds churn hold_among_churn 100
check "places that were first seen while the heap was small" early_callers_are_not_inflated
check "the checking mode" under_a_layer
check "a stack that is realigned" is_called_by realigned hold_large '["realigned", "main"]'
if [[ $(uname -m) == x86_64 ]]; then
    check "a stack through a signal handler" is_called_by signal on_signal '["interrupted", "main"]'
fi
check_with gfortran "a stack through C++ and Fortran" through_three_languages
check "plug-ins that have been unloaded, at one address" unloaded_plugins
check "the calls that release" releases_without_a_cache
check "the call that makes a cache lose its registrations" lost_registrations
check "forks and signals while another thread is in the profiler" profile ./holder forks
check "100,000 different stacks take little memory" endless_stacks
check "at the bound, stacks get shorter and no byte is lost" at_the_bound
check "wrappers are looked past" looks_past_wrappers
check "so are the insides of a stripped library" looks_past_a_stripped_librarys_insides
check "what grew between two calls" shows_growth called
check "and between two signals" shows_growth signalled
check "a signal that meets a lock is served later" no_request_is_lost
check "a signal that cannot be used is refused" bad_signals_are_refused
check "what a library's destructor frees is not live at exit" exit_is_after_destructors
check "a stripped program gives offsets" stripped_program
check "so does one that has been rebuilt, and not wrong names" rebuilt_program
pprof=$(command -v pprof || echo google-pprof)
check_with "$pprof" "pprof opens it" opens_in "$pprof"
finish
