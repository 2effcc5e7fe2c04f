#!/bin/bash
# A few random programs, judged by their contents and by their peaks beside glibc's.
# `make bench-random` runs hundreds.
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?}/tests/support/tap.sh"

for seed in {1..5} 76; do
    check_with python3 "random program $seed keeps its contents, and is not too large" \
        python3 "$top_srcdir/tests/malloc/random/compare.py" \
        "$top_builddir/tests/malloc/random/program" "$libpinmalloc" \
        --first "$seed" --seeds 1 --mib 128
done
finish
