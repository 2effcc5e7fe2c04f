# shellcheck shell=bash
# The example of a LAM-style handler that calls ibv_dereg_mr, and that of a pool.
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?}/tests/support/tap.sh"

# prints PATTERN OPTION...
prints() {
    local output
    output=$(timeout 100 "$top_builddir/examples/verbs/free-handler" -d "${VERBS_DEVICE:?}" \
        -i "${VERBS_PORT:?}" -g "${VERBS_GID_INDEX:?}" "${@:2}") || true
    echo "$output"
    [[ $output =~ $1 ]]
}

check "with the handler, registrations are reused and the data is correct" \
    prints '^12 transfers, 8 registrations, 0 corrupt$'
check "after ibv_fork_init too, with a child that releases the parent's buffer" \
    prints '^12 transfers, 8 registrations, 0 corrupt$' --fork-init
check "without the handler, transfers succeed and the data is corrupt" \
    prints ' [1-9][0-9]* corrupt$' --no-handler

writes_between_blocks() {
    timeout 100 "$top_builddir/examples/pool/writes" "$VERBS_DEVICE" "$VERBS_PORT" "$VERBS_GID_INDEX" |
        grep -E '^200 writes, [1-4] registrations, 0 wrong bytes$'
}
check "RDMA writes between a pool's blocks are correct" writes_between_blocks
finish
