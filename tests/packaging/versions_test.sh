#!/bin/bash
# The packaging repeats the version of configure.ac.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

version=$(sed -n 's/^VERSION = //p' "$top_builddir/Makefile")
cd "$top_srcdir/packaging" || exit
check "Debian's changelog" grep -F "pinmalloc ($version)" <(head -n 1 debian/changelog)
check "the RPM spec" grep -xE "Version: +$version" pinmalloc.spec
finish
