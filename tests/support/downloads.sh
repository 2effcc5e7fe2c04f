# shellcheck shell=bash
# For the scripts that download: source it after tap.sh. What they fetch is kept in the user's cache,
# so that the next run is quick. Nothing is installed.

downloads=${XDG_CACHE_HOME:-$HOME/.cache}/pinmalloc
mkdir -p "$downloads"

# unpack_conda FOLDER PACKAGE...
unpack_conda() {
    [[ ! -e $1/complete ]] || return 0
    command -v micromamba >/dev/null || skip_all "micromamba, which fetches ${*:2}, is not installed"
    flock "$downloads" micromamba create -qy -p "$1" --override-channels -c conda-forge "${@:2}" \
        &>"${scratch:?}/said" || skip_all "cannot download ${*:2}: $(tail -n 1 "$scratch/said")"
    touch "$1/complete"
}
