# shellcheck shell=bash
# Source this first. Launchers, daemons and coordinators listen on every address, so it starts the
# script again in a network of its own.
if [[ ${1-} != --isolated ]]; then
    isolate=(unshare --net --ipc)
    ((EUID == 0)) || isolate+=(--map-current-user --keep-caps)
    if ! "${isolate[@]}" ip link set lo up 2>/dev/null; then
        echo "1..0 # SKIP cannot make a network namespace, with unshare and ip"
        exit
    fi
    exec "${isolate[@]}" bash "$0" --isolated
fi
ip link set lo up
