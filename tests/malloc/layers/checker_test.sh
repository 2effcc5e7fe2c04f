#!/bin/bash
# The checking mode stops each kind of mistake with one line, and lets sound programs be.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"
misuse=$top_builddir/tests/malloc/layers/misuse
in_use=$top_builddir/tests/malloc/layers/in_use
cd "$scratch" || exit
ulimit -c 0
export PINMALLOC_CHECK=on
small=(16 200 40000)
all=("${small[@]}" 1000000)

# stops CASE MESSAGE SIZE...: in the message, BLOCK stands for the block's address.
stops() {
    local size status
    for size in "${@:3}"; do
        status=0
        "$misuse" "$1" "$size" >address 2>errors || status=$?
        echo "size $size, status $status" && cat errors
        [[ $status == 134 && $(wc -l <errors) == 1 ]]
        grep -q "^pinmalloc: .*${2/BLOCK/$(<address)}" errors
    done
}

# turned_on_by VARIABLE=VALUE
turned_on_by() {
    unset PINMALLOC_CHECK
    "$misuse" write_then_exit 200
    export "${1?}"
    stops write_then_exit "write after free" 200
}

names_who_freed() {
    stops write_then_exit "freed by $misuse+0x" 200
    addr2line -f -e "$misuse" "$(sed 's/.*+//' errors)" | tee place | grep write_then_exit
    line=$(sed -n 's/.*misuse.c:\([0-9]*\).*/\1/p' place) # None without -g.
    sed -n "${line}p" "$top_srcdir/tests/malloc/layers/misuse.c" | grep -F 'free(block)'
}

registration_in_use() {
    local misuse=$in_use
    "$misuse" put 100
    "$misuse" neighbour 100
    stops held "free(BLOCK): .* registration is in use" 100 1000000
    stops moved "free(BLOCK): .* registration is in use" 100 1000000
}

usable_bytes_are_usable() {
    local size
    for size in "${all[@]}"; do
        "$misuse" fill_usable "$size"
        MALLOC_PERTURB_=165 "$misuse" fill_usable "$size"
    done
}

# Only the case that counts address space may fail, since the quarantine takes some.
no_false_alarm() {
    "$top_builddir/tests/malloc/interface_test" >results 2>errors || true
    diff /dev/null errors
    grep -q '^ok' results
    ! grep '^not ok' results | grep -v virtual_bytes
}

under_memcheck() {
    unset PINMALLOC_CHECK
    valgrind -q "$misuse" sound 192 2>errors
    valgrind -q --soname-synonyms=somalloc=nouserintercepts "$misuse" sound 192 2>>errors
    if "$in_use" probe 1; then
        valgrind -q --soname-synonyms=somalloc=nouserintercepts "$in_use" probe 1 2>>errors
    fi
    diff errors /dev/null
    valgrind -q "$misuse" write_then_exit 200 2>errors
    grep "199 bytes inside a block of size 200 free'd" errors
}

under_heaptrack() {
    unset PINMALLOC_CHECK
    heaptrack -o profile "$misuse" sound 192
    heaptrack_print --print-histogram sizes profile.*
    grep -P '^777\t1$' sizes
}

check "a double free with other calls in between" stops twice "free(BLOCK): double free" "${all[@]}"
check "a double free across threads" stops twice_across_threads "double free" "${all[@]}" 100000000
check "a double free after the block has left the quarantine" \
    stops twice_long_apart "double free" "${all[@]}"
check "realloc of a freed block" stops realloc_freed "realloc(BLOCK): double free" "${all[@]}"
check "free of a block that realloc has moved" stops free_moved "double free" "${all[@]}"
check "a free inside a block" stops inside "bytes inside the block at BLOCK" "${all[@]}"
check "a free of a block that was never allocated" stops never_allocated "has not returned it" 200
check "a write after free, at the next allocation" \
    stops write_then_allocate "write after free: .* at BLOCK" "${all[@]}"
check "a write after free, when the block leaves the quarantine" \
    stops write_then_churn "write after free: byte .*999 .* at BLOCK" 40000 1000000
check "a write after free, at exit" stops write_then_exit "write after free" "${all[@]}" 20000000
check_with addr2line "the message names the code that freed" names_who_freed
check "a link that is overwritten after free" stops overwrite_link "corrupted free list" "${all[@]}"
check "an overflow into a free block leaves the heap sound" "$misuse" overflow_into_free_block 200
check "an overrun by one byte" stops overrun "free(BLOCK): overrun: byte" 0 7 15 4096 65536 "${all[@]}"
check "an overrun, at realloc" stops overrun_then_grow "realloc(BLOCK): overrun" "${all[@]}"
check "an overrun of a block that realloc has shrunk" stops overrun_after_shrinking overrun "${all[@]}"
check "or grown" stops overrun_after_growing overrun "${all[@]}"
check "an overrun that reaches the block's size" stops overrun_far "free(BLOCK): overrun" 16 23 200
MALLOC_PERTURB_=165 check "an overrun under MALLOC_PERTURB_" stops overrun overrun "${all[@]}"
check "but all that malloc_usable_size offers may be written" usable_bytes_are_usable
check "a block from before the mode began may be freed" "$misuse" early_once 16
check "but not twice" stops early_twice "free(BLOCK): double free" 16
if [[ -x $in_use ]] && "$in_use" probe 1; then
    check "a buffer whose registration is in use, and no other" registration_in_use
else
    skip "a buffer whose registration is in use" "io_uring is not available"
fi
check "MALLOC_CHECK_ turns the mode on" turned_on_by MALLOC_CHECK_=3
check "so does its tunable" turned_on_by GLIBC_TUNABLES=glibc.malloc.check=1
check "no false alarm for any function or operator" no_false_alarm
if [[ $(valgrind -q "$misuse" sound 192 2>&1) == *"unhandled dwarf"* ]]; then
    skip "memcheck works on a linked program" "this Valgrind needs -gdwarf-4 with this compiler"
else
    check_with valgrind "memcheck works on a linked program" under_memcheck
fi
check_with heaptrack "so does heaptrack" under_heaptrack
finish
