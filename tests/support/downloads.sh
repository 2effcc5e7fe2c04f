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

# ask_debian FOLDER ARCHITECTURE SUITE ARGUMENT...: runs apt-get in that new folder, with lists of its
# own, so it needs no root and no multiarch. An empty SUITE is this machine's.
ask_debian() {
    local work=$1 apt mirror kind=deb
    command -v apt-get >/dev/null || skip_all "only apt-get can download ${*:5}"
    mkdir -p "$work/lists/partial"
    apt=(apt-get -qq -o "APT::Architecture=$2" -o "APT::Architectures=$2" -o "Dir::Cache=$work"
        -o "Dir::State::Lists=$work/lists" -o Dir::State::Status=/dev/null -o Acquire::Languages=none)
    if [[ -n $3 ]]; then
        [[ $4 != source ]] || kind=deb-src
        # shellcheck disable=SC2016 # apt expands it.
        mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
        echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $3 main" \
            >"$work/sources.list"
        apt+=(-o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=/dev/null)
    fi
    (cd "$work" && "${apt[@]}" update && "${apt[@]}" "${@:4}") &>"$work/said" ||
        skip_all "cannot download ${*:5} for $2: $(tail -n 1 "$work/said")"
}

# publish_download FOLDER: it was filled as FOLDER.$$, and another run may have been quicker.
publish_download() { mv -T "$1.$$" "$1" 2>/dev/null || rm -rf "$1.$$"; }

# unpack_debian FOLDER ARCHITECTURE SUITE PACKAGE...
unpack_debian() {
    local work package
    [[ ! -d $1 ]] || return 0
    work=$(mktemp -d -p "$scratch")
    ask_debian "$work" "$2" "$3" download "${@:4}"
    for package in "$work"/*.deb; do dpkg-deb --extract "$package" "$1.$$"; done
    publish_download "$1"
}

# unpack_debian_source FOLDER SUITE PACKAGE: with Debian's patches applied.
unpack_debian_source() {
    local work
    [[ ! -d $1 ]] || return 0
    command -v dpkg-source >/dev/null || skip_all "dpkg-source, which unpacks $3, is not installed"
    work=$(mktemp -d -p "$scratch")
    ask_debian "$work" "$(dpkg --print-architecture)" "$2" source "$3"
    mv "$work/$3"-*/ "$1.$$"
    publish_download "$1"
}
