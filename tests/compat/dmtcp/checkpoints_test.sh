#!/bin/bash
# Real DMTCP checkpoints each program at random moments. After every second checkpoint the program
# is killed and restarted. CHECKPOINTS is their number for each program, SEED chooses the moments.
if ! command -v dmtcp_launch >/dev/null; then
    echo "1..0 # SKIP dmtcp_launch is not on the path"
    exit
fi
# shellcheck source=tests/support/own_network.sh
. "${top_srcdir:?}/tests/support/own_network.sh"
# shellcheck source=tests/support/tap.sh
. "$top_srcdir/tests/support/tap.sh"

here=$top_builddir/tests/compat/dmtcp
export DMTCP_COORD_HOST=127.0.0.1 DMTCP_COORD_PORT=7779 DMTCP_GZIP=0 DMTCP_TMPDIR=$scratch

# soon WHAT COMMAND...
soon() {
    local deadline=$((SECONDS + 30))
    until "${@:2}" 2>/dev/null; do
        kill -0 "$program" 2>/dev/null || "${@:2}" || { echo "it ended before $1" && return 1; }
        ((SECONDS < deadline)) || { echo "it hangs before $1" && return 1; }
        sleep 0.01
    done
}

has_image() { compgen -G 'ckpt_*.dmtcp' >/dev/null; }
peers_are() { dmtcp_command --status | tr -d ' \n' | grep -q "NUM_PEERS=$1"; }
runs() { peers_are 1RUNNING=yes; }

# anew WHAT FOLDER: waits until the program makes the folder, whether or not it has done so before.
anew() {
    rmdir "$2" 2>/dev/null || true
    soon "$1" rmdir "$2"
}

goes_on() {
    soon "it runs" runs
    anew "its next round" alive
}

ask_from_outside() { dmtcp_command --checkpoint >/dev/null; }
ask_from_within() { mkdir checkpoint; }

# survives ASK COMMAND...
survives() {
    cd "$(mktemp -d -p "$scratch")"
    RANDOM=${SEED:-1}
    dmtcp_coordinator </dev/null &>coordinator.log &
    coordinator=$! program=$!
    trap 'kill -KILL $program $coordinator 2>/dev/null || true; wait 2>/dev/null' EXIT
    soon "the start" peers_are 0
    dmtcp_launch --join-coordinator --quiet "${@:2}" </dev/null &
    program=$!
    goes_on
    for ((count = 1; count <= ${CHECKPOINTS:-50}; ++count)); do
        rm -f ckpt_*.dmtcp
        sleep "0.0$((RANDOM % 10))$((RANDOM % 10))"
        "$1"
        soon "checkpoint $count" has_image
        goes_on
        ((count % 2 == 0)) || continue
        kill -KILL $program
        wait $program 2>/dev/null || true
        program=$coordinator
        soon "it is gone" peers_are 0
        dmtcp_restart --join-coordinator --quiet ckpt_*.dmtcp </dev/null &
        program=$!
        goes_on
    done
    [[ $* != *caching* ]] || anew "its next hit" hit
    touch stop
    soon "its end" rmdir finished
    wait $program
}

check "a C++ program with threads, preloaded" \
    survives ask_from_outside "$top_builddir/tools/pinmalloc" run -- "$here/solver"
check "a program with a cache" survives ask_from_outside "$here/caching"
check "between a quiesce and its resume" survives ask_from_outside "$here/caching" quiesced
check "when the quiescing thread asks for it" survives ask_from_within "$here/caching" own
finish
