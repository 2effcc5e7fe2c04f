#!/bin/bash
# The checks of .ci/ must be able to fail. They run here on small trees that are made for them.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

new_tree() {
    cd "$(mktemp -d -p "$scratch")"
    cp -r "$top_srcdir/.ci" .
    chmod -R u+w .ci
}

# including SOURCE HEADER [SPELLING]: judges a tree in which the one includes the other.
including() {
    mkdir -p "$(dirname "$1")" "$(dirname "$2")"
    touch "$2"
    echo "#include ${3-\"$2\"}" >"$1"
    .ci/layers "$1" >said 2>&1
}

# refused MESSAGE SOURCE HEADER [SPELLING]
refused() {
    if including "${@:2}"; then false; fi
    grep -F "$1" said
}

may_not_include() { refused "$1:1: ${1%/*}/ may not include $2" "$@"; }

lower_folders_are_allowed() {
    new_tree
    including malloc/api/a.cc malloc/api/a.h
    including malloc/api/a.cc base/a.h
    including base/a.cc include/pinmalloc/a.h '<pinmalloc/a.h>'
    including cache/api/a.cc runtime/private_table.h
    including tests/new/a.cc runtime/a.h
}

higher_folders_are_refused() {
    new_tree
    may_not_include base/a.h elf/a.h
    may_not_include malloc/pages/a.cc malloc/small/a.h
    may_not_include hooks/calls/a.def hooks/patch/a.h
    may_not_include tools/run/a.cc tests/support/a.h
    may_not_include malloc/pages/a.cc malloc/small/a.h '"../small/a.h"'
    may_not_include malloc/pages/a.cc malloc/small/a.h '<malloc/small/a.h>'
}

neighbours_stay_apart() {
    new_tree
    may_not_include malloc/api/a.cc hooks/calls/a.h
    may_not_include hooks/interpose/a.cc malloc/system/a.h
    may_not_include cache/core/a.cc runtime/a.h
    may_not_include compat/verbs/a.cc malloc/core/a.h
}

misplaced_sources_are_refused() {
    new_tree
    refused 'malloc/ has subfolders' malloc/a.cc base/a.h
    refused 'malloc/new/ has no row' malloc/new/a.cc base/a.h
    refused 'new/ has no row' new/a.h base/a.h
}

the_table_holds_no_cycle() {
    new_tree
    sed -i 's/^base:.*/& dispatch/' .ci/layers.txt
    refused 'dispatch has no row above that of base' base/a.cc base/a.h
}

# ci_ends_with STATUS LAST-LINE OUTPUT [STATUS-OF-STAGE]: for a stage that prints that output.
ci_ends_with() {
    local status=0
    new_tree
    printf '#!/bin/sh\necho "PASS: one"; echo "%s"; exit %s\n' "$3" "${4-0}" >.ci/lint
    printf '# A reason.\n\n^tests/a .* # SKIP known$\n' >.ci/expected-skips
    .ci/run lint >said || status=$?
    cat said
    [[ $status == "$1" && $(tail -n 1 said) == "$2" ]]
}

check_with python3 "a source may include lower folders" lower_folders_are_allowed
check_with python3 "but no higher one, however it is spelt" higher_folders_are_refused
check_with python3 "heap, hooks and the other libraries stay apart" neighbours_stay_apart
check_with python3 "a loose source and an unknown folder fail" misplaced_sources_are_refused
check_with python3 "the table can hold no cycle" the_table_holds_no_cycle
check "an expected skip passes" \
    ci_ends_with 0 '1 passed, 0 failed, 1 skipped' 'SKIP: tests/a 1 - b # SKIP known'
check "any other fails" \
    ci_ends_with 1 '1 passed, 1 failed, 0 skipped' 'SKIP: tests/a 1 - b # SKIP no guest'
check "so does a stage that ends badly" ci_ends_with 1 '1 passed, 1 failed, 0 skipped' '' 3
finish
