#!/bin/bash
# What ./bootstrap asks of the package manager. A fake one stands in, so that nothing is installed.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

# fake NAME BODY
fake() {
    printf '#!/bin/sh\n%s\n' "$2" >"$machine/$1"
    chmod +x "$machine/$1"
}

# new_machine USER-ID MISSING-PACKAGE...: a folder to serve as the whole PATH. The package manager
# has all but `google-perftools` and `libopenmpi3`, and what it installs is no longer missing.
new_machine() {
    local tool
    machine=$(mktemp -d -p "$scratch")
    mkdir "$machine/missing"
    for tool in "${@:2}"; do touch "$machine/missing/$tool"; done
    for tool in cat dirname env rm sort; do ln -s "$(command -v "$tool")" "$machine"; done
    fake id "echo $1"
    fake dpkg-query "[ -e '$machine/missing/'\$4 ] && echo not-installed || echo installed"
    # shellcheck disable=SC2016 # The fake expands it.
    fake apt-cache 'for name; do case $name in google-* | libopenmpi3) ;; *) echo "$name | 1" ;; esac; done'
    fake apt-get "echo \"apt-get \$*\" >>'$machine/calls'; cd '$machine/missing'; rm -f -- \"\$@\""
    fake sudo "echo sudo >>'$machine/calls'; exec \"\$@\""
}

# new_enterprise_machine RELEASE MISSING-PACKAGE...
new_enterprise_machine() {
    new_machine 0 "${@:2}"
    rm "$machine/apt-get"
    fake rpm "[ \$1 = -E ] && echo $1 || [ ! -e '$machine/missing/'\$4 ]"
    fake dnf "[ \$2 != repolist ] || exec printf '%s\\n' 'repo id  repo name' 'crb  CRB' 'crb-debug  CRB'
        echo \"dnf \$*\" >>'$machine/calls'; cd '$machine/missing'; rm -f -- \"\$@\""
    ln -s "$(type -P printf)" "$machine"
}

bootstrap() { PATH=$machine "$BASH" "$top_srcdir/bootstrap" "$@" >"$machine/said" 2>&1; }

# stops_with PATTERN ARGUMENT...
stops_with() {
    if bootstrap "${@:2}"; then return 1; fi
    grep -- "$1" "$machine/said"
}

installs_nothing() {
    new_machine 0 none
    bootstrap install check
    [[ ! -e $machine/calls ]]
}

# installs_what_is_missing USER-ID CALLS-OF-SUDO
installs_what_is_missing() {
    new_machine "$1" sqlite3
    bootstrap install check
    grep -x 'bootstrap: installing sqlite3' "$machine/said"
    grep -xE 'apt-get install( -[a-z-]+)* sqlite3' "$machine/calls"
    [[ $(grep -c sudo "$machine/calls") == "$2" ]]
}

# stops_without TOOL PATTERN
stops_without() {
    new_machine 1000 liburing-dev
    rm "$machine/$1"
    stops_with "$2" demo
    [[ ! -e $machine/calls ]]
}

stops_when_apt_fails() {
    new_machine 0 check
    fake apt-get 'exit 100'
    stops_with 'could not install check' check
}

takes_what_the_release_has() {
    new_machine 0 libopenmpi3 libopenmpi40 google-perftools
    bootstrap install check
    grep -xE 'apt-get install( -[a-z-]+)* libopenmpi40' "$machine/calls"
    grep 'going on without .*: google-perftools$' "$machine/said"
}

stops_without_a_compiler() {
    new_machine 0 g++
    fake apt-cache :
    stops_with 'could not install g++' demo
}

# dnf_installs RELEASE PATTERN
dnf_installs() {
    new_enterprise_machine "$1" gcc-c++ gcc-toolset-13-gcc-c++ liburing-devel
    CXX='' bootstrap install check
    grep -xE "dnf install( --[a-z_=0]+)* --enablerepo=crb $2" "$machine/calls"
}

refuses_unknown_words() {
    new_machine 0 none
    stops_with "'chekc' is not a command" chekc
    stops_with "'lnit' is no group" install lnit
}

check "with nothing missing, nothing is installed" installs_nothing
check "root installs only what is missing" installs_what_is_missing 0 0
check "a user does so through sudo" installs_what_is_missing 1000 2
check "without sudo it gives the command" stops_without sudo 'apt-get install liburing-dev$'
check "elsewhere it names the packages" stops_without apt-get 'neither apt-get nor dnf.* liburing-dev'
check "a failed installation stops it" stops_when_apt_fails
check "a renamed package is found, and a dropped one is named" takes_what_the_release_has
check "but it cannot do without a compiler" stops_without_a_compiler
check "dnf installs its own names, from CRB too" dnf_installs 9 'gcc-c\+\+ liburing-devel'
check "and a newer compiler on Enterprise Linux 8" \
    dnf_installs 8 'gcc-toolset-13-gcc-c\+\+ liburing-devel'
check "unknown words are refused" refuses_unknown_words
finish
