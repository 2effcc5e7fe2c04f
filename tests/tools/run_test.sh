#!/bin/bash
# pinmalloc run, and the settings as a program meets them.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

copy_command
cd "$scratch" || exit
echo 'int main(void) { return 7; }' >seven.c

# exits STATUS COMMAND...: leaves its standard error in `said`.
exits() {
    local status=0
    "${@:2}" 2>said || status=$?
    cat said
    ((status == $1))
}

# says STATUS TEXT COMMAND...: in one line.
says() {
    exits "$1" "${@:3}"
    grep -F -- "$2" said
    [[ $(wc -l <said) == 1 ]]
}

keeps_preloads() {
    LD_PRELOAD=libm.so.6 as_user "$pinmalloc" run cat /proc/self/maps >maps 2>said
    grep -F "$scratch/.libs/libpinmalloc.so" maps
    grep 'libm[.-]' maps
    [[ ! -s said ]]
}

passes_arguments() {
    local odd=('' 'two words' --stats -- '*' $'new\nline' "\$HOME")
    "$pinmalloc" run printf '[%s]' "${odd[@]}" | cmp - <(printf '[%s]' "${odd[@]}")
}

passes_signals() {
    local pid
    mkfifo ready
    "$pinmalloc" run -- sh -c 'trap "exit 42" USR1; echo >ready; for i in 1 2 3 4 5 6 7 8 9; do sleep 0.2; done' &
    pid=$!
    read -r <ready
    kill -USR1 "$pid"
    exits 42 wait "$pid"
}

warns_of_static() {
    $CC -static seven.c -o static
    PATH=$scratch:$PATH says 7 "$scratch/static is statically linked" "$pinmalloc" run static
    printf '#! %s -x\n' "$scratch/static" >script
    chmod +x script
    says 7 "static is statically linked" "$pinmalloc" run ./script
}

# finds_leak COMPILER-OPTION...
finds_leak() {
    echo 'void* malloc(unsigned long); int main(void) { for (int i = 9; i--;) malloc(64); }' >leak.c
    $CC -w -fno-builtin "$@" leak.c -o leak
    LSAN_OPTIONS=exitcode=23 exits 23 "$pinmalloc" run ./leak
    grep 'detected memory leaks' said
    [[ $(grep -c 'pinmalloc: .*Sanitizer.*without pinmalloc' said) == 1 ]]
}

warns_behind_a_wrapper() {
    finds_leak -fsanitize=leak
    "$pinmalloc" run -- env ./leak 2>said || true
    grep -E 'sanitizer of leak sees none|detected memory leaks' said
}

opting_out_preloads_nothing() {
    export PINMALLOC_DISABLE=on
    exits 1 "$pinmalloc" run printenv LD_PRELOAD
    [[ $(LD_PRELOAD="$libpinmalloc libm.so.6" "$pinmalloc" run printenv LD_PRELOAD) == libm.so.6 ]]
}

steps_aside_for_glibcs_tools() {
    $CC seven.c -Wl,--no-as-needed -lmcheck -o checked
    says 7 "checked uses mcheck" "$pinmalloc" run ./checked
    MALLOC_TRACE=trace says 0 "MALLOC_TRACE" "$pinmalloc" run cat /proc/self/maps >maps
    [[ $(grep -c libpinmalloc maps) == 0 ]]
    LD_PRELOAD="libm.so.6 libc_malloc_debug.so.0" "$pinmalloc" run true 2>&1 |
        grep "LD_PRELOAD has libc_malloc_debug"
}

asking_for_a_sanitizer_is_not_having_one() {
    echo '__attribute__((weak)) void __asan_init(void); int main(void) { return !__asan_init; }' >asks.c
    $CC -fPIE -pie asks.c -o asks
    exits 1 "$pinmalloc" run ./asks
    [[ ! -s said ]]
}

loader_is_not_static() {
    exits 0 "$pinmalloc" run "$(readelf -l "$BASH" | sed -n 's/.*interpreter: \(.*\)]/\1/p')" "$BASH" -c :
    [[ ! -s said ]]
}

# A copy of our own program, in our own folder, that gains no more than another unused user id.
make_set_uid() {
    $CC seven.c -Wl,--no-as-needed -L.libs -lpinmalloc -Wl,-rpath,"$scratch/.libs" -o set-uid
    chown 65533 set-uid
    chmod u+s set-uid
}

warns_of_set_uid() {
    exits 7 as_user "$pinmalloc" run ./set-uid
    grep 'set-uid is set-uid' said
}

set_uid_ignores_settings() {
    export PINMALLOC_STATS=text PINMALLOC_RETAIN_LIMIT=lots
    exits 7 as_user ./set-uid
    [[ ! -s said ]]
    cp --no-preserve=all set-uid plain && chmod 755 plain
    exits 7 as_user ./plain
    grep released_bytes said
}

describes_itself() {
    local option
    "$pinmalloc" --version | grep -E '^pinmalloc [0-9]+\.'
    "$pinmalloc" run --help >help
    grep PINMALLOC_RETAIN_LIMIT help
    grep -oE -- '--[a-z][a-z-]+' help | while read -r option; do
        tr -d "\\\\" <"$top_srcdir/tools/pinmalloc.1" | grep -e "$option"
    done
}

man_page_is_clean() { [[ -z $(groff -man -ww -z "$top_srcdir/tools/pinmalloc.1" 2>&1) ]]; }

names_a_missing_library() {
    rm -f .libs/libpinmalloc-verbs.so*
    says 125 "libpinmalloc-verbs.so.0 is missing" "$pinmalloc" run --verbs true
}

forgotten_name() {
    local option
    cp "$(type -P env)" launcher
    for option in --profile --stats-file; do
        says 125 "$option=FILE" "$pinmalloc" run $option -- true
        says 125 "$option=FILE" "$pinmalloc" run $option ./launcher true
    done
    cmp "$(type -P env)" launcher
}

check "it preloads, and keeps LD_PRELOAD" keeps_preloads
check "arguments pass untouched" passes_arguments
check "the exit status passes" exits 3 "$pinmalloc" run -- sh -c 'exit 3'
check "signals pass" passes_signals
check "a missing program" says 127 "cannot run no-such-program" "$pinmalloc" run no-such-program
check "a file that is no program" says 126 "Permission denied" "$pinmalloc" run ./seven.c
check "no program" says 125 "needs a program" "$pinmalloc" run --stats --
check "an unknown option" says 125 "'--verbose' is not an option" "$pinmalloc" run --verbose true
check "an unknown format" says 125 "not 'xml'" "$pinmalloc" run --stats=xml true
check "an unknown command" says 125 "'ran' is not a command" "$pinmalloc" ran
check "a bad setting gets one warning" \
    says 0 'RETAIN_LIMIT="lots" is not a size' env PINMALLOC_RETAIN_LIMIT=lots "$pinmalloc" run true
check "a misspelt one too" says 0 "mean PINMALLOC_STATS?" env PINMALLOC_STAT=1 "$pinmalloc" run true
check "it warns of a static program, also behind a script" warns_of_static
check "but not of the loader, which preloads for the program that it is given" loader_is_not_static
for sanitizer in leak address; do
    if $CC -fsanitize=$sanitizer seven.c -o sanitized 2>/dev/null && exits 7 ./sanitized >/dev/null; then
        check "-fsanitize=$sanitizer still finds a leak" finds_leak -fsanitize=$sanitizer
        [[ $sanitizer != leak ]] || check "or is warned of, behind a wrapper" warns_behind_a_wrapper
    else
        skip "-fsanitize=$sanitizer" "that sanitizer does not work here"
    fi
done
check "with PINMALLOC_DISABLE it preloads nothing, not even for the site" opting_out_preloads_nothing
check "it steps aside for mcheck and mtrace" steps_aside_for_glibcs_tools
check "but not for a weak reference to a sanitizer" asking_for_a_sanitizer_is_not_having_one
if ((EUID == 0)) && grep -q 'NoNewPrivs:.0' /proc/self/status &&
    [[ $(findmnt -no OPTIONS -T .) != *nosuid* ]]; then
    make_set_uid
    check "it warns of a set-uid program" warns_of_set_uid
    check "a set-uid program ignores the settings" set_uid_ignores_settings
else
    skip "set-uid programs" "only root can make one, where set-uid is allowed"
fi
check "the man page has every option of --help" describes_itself
check_with groff "the man page is clean" man_page_is_clean
check "a missing library is named" names_a_missing_library
check "a program or an option is not taken for a file's forgotten name" forgotten_name
finish
