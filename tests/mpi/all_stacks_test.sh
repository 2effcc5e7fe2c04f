#!/bin/bash
# All of stacks_test.sh, in a guest.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

cd "$top_builddir" || exit
make --silent tests/mpi/{exchange,releases,plugin.so} >&2
# shellcheck disable=SC2016
"$top_srcdir/tests/guest/run" env ALL_STACKS=1 top_srcdir="$top_srcdir" top_builddir="$top_builddir" \
    bash -c '. "$top_srcdir/tests/guest/device.sh" && find_device &&
        bash "$top_srcdir/tests/mpi/stacks_test.sh"' 2>"$scratch/complaint"
status=$?
((status != 77)) || skip_all "$(tail -n 1 "$scratch/complaint")"
cat "$scratch/complaint" >&2
exit $status
