#!/bin/bash
# The tests of the heap and the hooks, on the oldest glibc and on the newest.
# shellcheck source=tests/cross/glibc.sh
. "${top_srcdir:?}/tests/cross/glibc.sh"

programs=(
    tests/hooks/{releases,calls,redirect,late}_test
    tests/malloc/{interface,robustness,contract}_test
)

check "the tests build" build_for_oldest "${programs[@]}" tests/malloc/plugin.la
for glibc in 2.28 newest; do
    use_glibc $glibc
    for program in "${programs[@]}"; do relay "$glibc, ${program##*/}" "$program"; done
done
finish
