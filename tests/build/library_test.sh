#!/bin/bash
# What the built libraries and the installed headers promise to those who link and include them.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

# compiles HEADER COMPILER...: the header stands alone, and may be included twice.
compiles() {
    printf '#include <pinmalloc/%s>\n' "$1" "$1" |
        "${@:2}" -pedantic-errors -Wall -Wextra -Werror -fsyntax-only -I"$top_srcdir/include" -
}

needs_only_libc() {
    local needed
    needed=$(readelf --dynamic "$libpinmalloc" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p')
    grep '^libc\.so' <<<"$needed"
    ! grep -Ev '^(libc|libdl|libpthread)\.so|^ld(-linux|64)' <<<"$needed"
}

# A late dlopen fails if other libraries have left too little static TLS. GCC pads a variable of
# 16 bytes or more to a vector's alignment, unless it is marked [[gnu::used]]. Clang always does, and
# assertions keep a longer record of held locks.
has_little_tls() {
    local size most=256
    if [[ $($CXX --version) == *clang* ]] || grep -aq 'assertion failed' "$libpinmalloc"; then most=320; fi
    size=$(readelf --wide --segments "$libpinmalloc" | awk '$1 == "TLS" { print $6 }')
    echo "$((size)) bytes"
    ((size > 0 && size <= most))
}

# exports_exactly LIST LIBRARY
exports_exactly() {
    nm --dynamic --defined-only "$2" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort -u |
        diff <(sort -u "$1") -
}

read -ra c_compiler <<<"$CC"
read -ra cxx_compiler <<<"$CXX"
for path in "$top_srcdir"/include/pinmalloc/*.h; do
    header=${path##*/}
    check "$header is C89" compiles "$header" "${c_compiler[@]}" -x c -std=c89
    for standard in c++98 c++20; do
        check "$header is $standard" compiles "$header" "${cxx_compiler[@]}" -x c++ -std=$standard
    done
done

if grep -qx mallctl "$top_builddir/libpinmalloc.exports"; then
    skip "libpinmalloc needs libc alone" "jemalloc also needs libm and libgcc_s"
else
    check "libpinmalloc needs libc alone" needs_only_libc
    check "libpinmalloc has little thread-local storage" has_little_tls
fi
for list in "$top_builddir"/lib*.exports; do
    library=$(basename "$list" .exports).so
    check "$library exports what is listed, and no more" \
        exports_exactly "$list" "$top_builddir/.libs/$library"
done
finish
