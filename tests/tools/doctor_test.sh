#!/bin/bash
# pinmalloc doctor.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

copy_command
cd "$scratch" || exit

# examine STATUS [PREFIX...]: leaves the answer in `json`.
examine() {
    local status=0
    "${@:2}" "$pinmalloc" doctor --json >json || status=$?
    cat json
    ((status == $1))
    jq -e ".safe == ($1 == 0)" json
    jq -e '[.coverage[], .machine[], .settings[]] | all((.verdict == "ok") == (.cure == null))' json
}

proves_every_kind() {
    examine 0 as_user
    jq -e '[.coverage[] | select(.detail | startswith("proved")).name] ==
        ["heap", "mappings", "files", "syscall", "libc"]' json
    "$pinmalloc" doctor | grep -x 'Caching registrations is safe here.'
}

heap_is_unsafe() {
    examine 1
    jq -e '.coverage[0].verdict == "unsafe"' json
}

broken_library_is_unsafe() {
    rm .libs/libpinmalloc.so.0
    echo >.libs/libpinmalloc.so.0
    heap_is_unsafe
}

shows_small_limit() {
    examine "$status_here" as_user prlimit --memlock=65536
    jq -e '.machine[] | select(.name == "lockable memory") |
        .verdict == "warning" and (.detail | startswith("64K"))' json
}

says_who_gets_huge_pages() {
    local detail='.machine | map({(.name): .detail}) | add | .["transparent huge pages"]'
    examine "$status_here" env PINMALLOC_HUGE_PAGES=off
    jq -e "$detail"' | startswith("none")' json
    examine "$status_here" env
    jq -e "$detail"' | startswith("none")' json && return
    jq -e '.machine | map({(.name): .detail}) | add |
        (.["lockable memory"] | contains("few buffers")) == (.["transparent huge pages"] | contains("io_uring"))' json
}

shows_settings_as_text() {
    local name=$'a"b\\c\td \xc3\xa9'
    examine "$status_here" env PINMALLOC_RETAIN_LIMIT='64 MiB' PINMALLOC_STATS_FILE="$name" \
        PINMALLOC_HUGE_PAGES=$'\xff'
    python3 -m json.tool json
    jq -e --arg name "$name" '.settings | map({(.name): .detail}) | add |
        .PINMALLOC_RETAIN_LIMIT == "64M" and .PINMALLOC_STATS_FILE == $name and
        (.environment | contains("PINMALLOC_HUGE_PAGES"))' json
    [[ ! -e $name ]]
}

if ! grep -q 'MEMORY_MANAGER "none"' "$top_builddir/config.h"; then
    status_here=0
    check_with jq "every kind of release is proved, for an ordinary user" proves_every_kind
else
    status_here=1
    check_with jq "without a memory manager, caching is unsafe" heap_is_unsafe
fi
check_with jq "little lockable memory is a warning with a cure" shows_small_limit
check_with jq "settings are shown, and their text stays text" shows_settings_as_text
check_with jq "a library that does not load is unsafe" broken_library_is_unsafe
finish
