# PINMALLOC_DEPENDENCY(PREFIX, OPTION, PKG-CONFIG-MODULE, PACKAGE, WHAT-NEEDS-IT)
# An optional library. Sets PREFIX_CFLAGS, PREFIX_LIBS and HAVE_PREFIX (a conditional and a define).
# Its absence is an error after --with-OPTION, and otherwise a line of the summary.
AC_DEFUN([PINMALLOC_DEPENDENCY], [
  AC_ARG_WITH([$2], [AS_HELP_STRING([--with-$2], [insist on $5 (default: if found)])])
  have_$2=no
  pinmalloc_lack="install $4"
  AS_IF([test "x$with_$2" != xno], [PKG_CHECK_MODULES([$1], [$3], [have_$2=yes],
    [AS_IF([pinmalloc_version=`$PKG_CONFIG --modversion m4_bpatsubst([$3], [ .*]) 2>/dev/null`],
      [pinmalloc_lack="m4_bpatsubst([$3], [ .*]) $pinmalloc_version is older than m4_bpatsubst([$3], [.* ])"])])])
  AS_IF([test "$have_$2" = yes],
    [AC_DEFINE([HAVE_$1], [1], [Define if $3 is there.])
     dnl The warnings in its headers are not ours to mend.
     $1_CFLAGS=`echo " $[]$1_CFLAGS" | sed 's/ -I/ -isystem/g'`
     PINMALLOC_SUMMARY([$5], [yes])],
    [test "x$with_$2" = xno], [PINMALLOC_SUMMARY([$5], [no (--without-$2)])],
    [test "x$with_$2" = x], [PINMALLOC_SUMMARY([$5], [no ($pinmalloc_lack)])],
    [AC_MSG_ERROR([--with-$2 needs $3 ($pinmalloc_lack)])])
  AM_CONDITIONAL([HAVE_$1], [test "$have_$2" = yes])
])

# PINMALLOC_SUMMARY(WHAT, STATE)
AC_DEFUN([PINMALLOC_SUMMARY], [
  pinmalloc_summary="$pinmalloc_summary
$(printf '  %-36s %s' "$1" "$2")"
])

AC_DEFUN([PINMALLOC_PRINT_SUMMARY], [
  AC_MSG_NOTICE([$PACKAGE_STRING will be built with:$pinmalloc_summary])
])
