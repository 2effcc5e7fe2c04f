#!/bin/bash
# Builds for aarch64, and runs the tests of the heap and the hooks under qemu-user, with pages of
# 4 KiB and of 64 KiB.
# shellcheck source=tests/cross/cross.sh
. "${top_srcdir:?}/tests/cross/cross.sh"

programs=(
    tests/support/support_test
    tests/hooks/{releases,calls,redirect,late}_test
    tests/malloc/{interface,robustness,contract}_test
)

build() {
    local flags='-O2 -mbranch-protection=standard'
    cross_configure CFLAGS="$flags" CXXFLAGS="$flags" \
        CHECK_CFLAGS="-pthread -isystem $check/usr/include" \
        CHECK_LIBS="-L$check/usr/lib/$host -l:libcheck_pic.a -l:libsubunit.a -lm"
    cross_make libpinmalloc.la "${programs[@]}" tests/hooks/register tests/malloc/plugin.la
}

excuse() {
    local pattern reason
    while read -r pattern reason; do
        # shellcheck disable=SC2053 # It is a pattern.
        [[ $page/$1 != $pattern ]] || echo "$reason"
    done < <(grep '^[^#]' "$top_srcdir/tests/cross/beyond_qemu.txt")
}

# run_cases TITLE PAGE-SIZE PROGRAM [OPTION-FOR-QEMU...]
run_cases() { relay "$(($2 >> 10)) KiB, $1" "${emulator[@]}" -p "$2" "${@:4}" "$3"; }

use_architecture aarch64
check=$downloads/check-arm64
unpack_debian "$check" arm64 "" check libsubunit-dev
check "it builds" build
preload=(-E "LD_PRELOAD=$variant/.libs/libpinmalloc.so")
for page in 4096 65536; do
    for program in "${programs[@]}"; do run_cases "${program##*/}" $page "$program"; done
    run_cases "releases_test, preloaded" $page tests/hooks/releases_test "${preload[@]}"
    check "$((page >> 10)) KiB, preloaded: the self-test proves every flag" \
        registering '^proved 0x1f1f$' -p $page "${preload[@]}"
    check "$((page >> 10)) KiB, loaded late: it proves every kind" registering '^proved 0x1f$' -p $page
done
finish
