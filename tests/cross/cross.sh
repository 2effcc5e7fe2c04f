# shellcheck shell=bash
# For the scripts that build for another system. A build is kept in variants/.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"
# shellcheck source=tests/support/downloads.sh
. "$top_srcdir/tests/support/downloads.sh"

unset MAKEFLAGS TESTS TEST_LOGS CC CXX
ulimit -c 0 # qemu would leave a core file for each abort.

# use_variant NAME: enters its folder, once no other script is in it.
use_variant() {
    variant=$top_builddir/variants/$1
    mkdir -p "$variant"
    cd "$variant" || exit
    exec {turn}>lock
    flock "$turn"
    top_builddir=$variant # Where the tests look for their plug-ins.
}

# use_architecture NAME
use_architecture() {
    host=$1-linux-gnu
    emulator=("qemu-$1" -L "/usr/$host")
    command -v "$host-g++" >/dev/null || skip_all "g++-$host is not installed"
    command -v "qemu-$1" >/dev/null || skip_all "qemu-user is not installed"
    use_variant "$1"
}

# cross_configure OPTION...: this machine's own libraries stay hidden.
cross_configure() {
    [[ -f Makefile ]] || "$top_srcdir/configure" --host="$host" --enable-werror --disable-static \
        PKG_CONFIG_LIBDIR=/nowhere PKG_CONFIG_PATH= "$@"
}

cross_make() { make -j"$(nproc)" "$@"; }

# excuse CASE: why a case may fail here, if it may. A script can define its own.
excuse() { :; }

# relay TITLE COMMAND...: runs a test program, and passes each of its cases on as one of ours.
relay() {
    local line name reason planned=0 seen=0
    while read -r line; do
        if [[ $line =~ ^1\.\.([0-9]+)$ ]]; then
            planned=${BASH_REMATCH[1]}
        elif [[ $line =~ ^(ok|not\ ok)\ [0-9]+\ -\ (([a-z_0-9A-Z]+).*) ]]; then
            seen=$((seen + 1)) name=${BASH_REMATCH[3]} reason=
            [[ $line == ok* ]] || reason=$(excuse "$name")
            if [[ -n $reason ]]; then
                skip "$1: $name" "$reason"
            else
                echo "${BASH_REMATCH[1]} $((++cases)) - $1: ${BASH_REMATCH[2]}"
            fi
        else
            echo "# $line"
        fi
    done < <("${@:2}" 2>&1)
    ((planned > 0 && seen == planned)) || echo "not ok $((++cases)) - $1: did not finish"
}

# registering PATTERN [OPTION-FOR-QEMU...]: what comes of registering a handler.
registering() {
    "${emulator[@]}" "${@:2}" tests/hooks/register "$variant/.libs/libpinmalloc.so" >"$scratch/said"
    cat "$scratch/said"
    grep -qE "$1" "$scratch/said"
}
