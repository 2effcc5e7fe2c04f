#!/bin/bash
# A few seconds of what `make soak` does for half an hour.
# shellcheck source=tests/soak/soak.sh
. "${top_srcdir:?}/tests/soak/soak.sh"

take_own_user_id
check "a short soak" "${soak[@]}" 4 1
check "a short soak with little lockable memory" as_user "${soak[@]}" 2 2
check "a short soak with the strict monitor" env PINMALLOC_CACHE_USERFAULTFD=on "${soak[@]}" 2 3

without_io_uring() {
    if "$top_builddir/tests/support/without_io_uring" "${soak[@]}" 1 1 >"$scratch/out"; then false; fi
    grep "io_uring is not available" "$scratch/out"
}
check "with no io_uring it says so, and does not pass" without_io_uring
finish
