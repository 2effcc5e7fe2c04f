# shellcheck shell=bash
# For test scripts: source it, call `check` or `skip` for each case, and end with `finish`.
# $scratch is a folder that any user may enter, and that goes when the script ends.

: "${top_srcdir:?run this through make check}" "${top_builddir:?}"
# shellcheck disable=SC2034 # For the scripts that source this one.
libpinmalloc=$top_builddir/.libs/libpinmalloc.so
scratch=$(mktemp -d)
chmod 755 "$scratch"
trap 'rm -rf "$scratch"' EXIT
cases=0

# check DESCRIPTION COMMAND...: passes if the command does, and shows its output if not.
# The command runs in a subshell, where the first failing step ends it.
check() {
    local description=$1 status
    shift
    (
        set -e -o pipefail
        "$@"
    ) >"$scratch/case.log" 2>&1
    status=$?
    if ((status == 0)); then
        echo "ok $((++cases)) - $description"
    else
        echo "not ok $((++cases)) - $description (status $status)"
        awk '{ print "# " $0 }' "$scratch/case.log" # Ends the last line too.
    fi
}

# skip DESCRIPTION REASON
skip() { echo "ok $((++cases)) - $1 # SKIP $2"; }

# check_with PROGRAM DESCRIPTION COMMAND...: like check, but skipped without that program.
check_with() {
    if command -v "$1" >/dev/null; then check "${@:2}"; else skip "$2" "$1 is not installed"; fi
}

finish() { echo "1..$cases"; }

# skip_all REASON: ends the script.
skip_all() {
    skip "the rest of ${0##*/}" "$1"
    finish
    exit
}

# passes COMMAND...: which prints TAP, and skips nothing.
passes() {
    "$@" | tee "$scratch/tap"
    grep -q '^ok' "$scratch/tap"
    if grep -E '^not ok|# SKIP' "$scratch/tap"; then false; fi
}

replaces_malloc() { grep -qx malloc "$top_builddir/libpinmalloc.exports"; }

# unpack_tarball FOLDER: what `make dist` would pack.
unpack_tarball() { make -s -C "$top_builddir" distdir distdir="$1"; }

# The kernel charges a ring's pins to its user. So a test that pins much takes an id of its own.
user_id=65534
take_own_user_id() { user_id=$((1000000 + $$)); }

# as_user COMMAND...: as somebody who is not root, and can lock 8 MiB at most.
as_user() {
    if ((EUID != 0)); then
        "$@"
    else
        prlimit --memlock=$((8 << 20)) setpriv --reuid="$user_id" --regid=65534 --clear-groups "$@"
    fi
}

# copy_command: sets $pinmalloc to a copy of the command that any user can run, with its libraries.
copy_command() {
    mkdir "$scratch/tools" "$scratch/.libs"
    cp "$top_builddir/tools/pinmalloc" "$scratch/tools"
    cp -a "$top_builddir"/.libs/libpinmalloc*.so* "$scratch/.libs"
    # shellcheck disable=SC2034
    pinmalloc=$scratch/tools/pinmalloc
}
