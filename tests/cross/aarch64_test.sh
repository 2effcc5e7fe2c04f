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
    cross_configure "${check_options[@]}"
    cross_make libpinmalloc.la "${programs[@]}" tests/hooks/register tests/malloc/plugin.la
}

# why_not PAGE-SIZE CASE: what keeps the emulator from running a case, if anything does.
why_not() {
    local pattern reason
    while read -r pattern reason; do
        # shellcheck disable=SC2053 # It is a pattern.
        [[ $1/$2 != $pattern ]] || echo "$reason"
    done < <(grep '^[^#]' "$top_srcdir/tests/cross/beyond_qemu.txt")
}

# run_cases TITLE PAGE-SIZE PROGRAM [OPTION-FOR-QEMU...]: passes each case on as one of ours.
run_cases() {
    local title="$(($2 >> 10)) KiB, $1" line name reason planned=0 seen=0
    while read -r line; do
        if [[ $line =~ ^1\.\.([0-9]+)$ ]]; then
            planned=${BASH_REMATCH[1]}
        elif [[ $line =~ ^(ok|not\ ok)\ [0-9]+\ -\ (([a-z_0-9A-Z]+).*) ]]; then
            seen=$((seen + 1)) name=${BASH_REMATCH[3]} reason=
            [[ $line == ok* ]] || reason=$(why_not "$2" "$name")
            if [[ -n $reason ]]; then
                skip "$title: $name" "$reason"
            else
                echo "${BASH_REMATCH[1]} $((++cases)) - $title: ${BASH_REMATCH[2]}"
            fi
        else
            echo "# $line"
        fi
    done < <("${emulator[@]}" -p "$2" "${@:4}" "$3" 2>&1)
    ((planned > 0 && seen == planned)) || echo "not ok $((++cases)) - $title: did not finish"
}

use_architecture aarch64
fetch_check arm64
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
