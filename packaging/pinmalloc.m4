# serial 3
#
# PINMALLOC_WITH([ACTION-IF-FOUND], [ACTION-IF-NOT-FOUND])
#
# Gives configure the option --with-pinmalloc[=DIR], whose default is no. DIR is pinmalloc's prefix;
# without it, pkg-config or else the compiler's own folders must know the place.
# Sets PINMALLOC_CPPFLAGS and PINMALLOC_LIBS, and defines HAVE_PINMALLOC. Stops if pinmalloc was
# asked for and is missing, unless DIR is "check".
#
# Link the final program with PINMALLOC_LIBS; an MPI adds them to its compiler wrappers. A library
# that only another library needs comes after libc, and cannot replace malloc.
AC_DEFUN([PINMALLOC_WITH], [
  AC_ARG_WITH([pinmalloc],
    [AS_HELP_STRING([--with-pinmalloc@<:@=DIR@:>@],
      [use the pinmalloc allocator, installed under DIR (default: no)])],
    [], [with_pinmalloc=no])

  pinmalloc_found=no
  AS_IF([test "x$with_pinmalloc" != xno], [_PINMALLOC_FIND])
  AS_IF([test "$pinmalloc_found" = yes],
    [AC_DEFINE([HAVE_PINMALLOC], [1], [Define if pinmalloc serves malloc.])
     $1],
    [PINMALLOC_CPPFLAGS= PINMALLOC_LIBS=
     AS_CASE([$with_pinmalloc], [no|check], [],
       [yes], [AC_MSG_ERROR([pinmalloc was not found; name its prefix in --with-pinmalloc=DIR])],
       [AC_MSG_ERROR([pinmalloc was not found under $with_pinmalloc; see config.log])])
     $2])
  AC_SUBST([PINMALLOC_CPPFLAGS])
  AC_SUBST([PINMALLOC_LIBS])
])

# PINMALLOC_WITH_CACHE([ACTION-IF-FOUND], [ACTION-IF-NOT-FOUND])
#
# Call it after PINMALLOC_WITH. Sets PINMALLOC_CACHE_LIBS, which includes PINMALLOC_LIBS, and defines
# HAVE_PINMALLOC_CACHE, if a program that uses <pinmalloc/cache.h> can be linked.
AC_DEFUN([PINMALLOC_WITH_CACHE], [
  AC_REQUIRE([PINMALLOC_WITH])
  AC_MSG_CHECKING([for pinmalloc's registration cache])
  pinmalloc_cache_found=no
  dnl The archive of the cache must come before that of pinmalloc is last named.
  PINMALLOC_CACHE_LIBS="$PINMALLOC_LIBS -lpinmalloc-cache -lpinmalloc $pinmalloc_more"
  AS_IF([test "$pinmalloc_found" = yes],
    [_PINMALLOC_LINKS([$PINMALLOC_CACHE_LIBS], [cache.h], [pinmalloc_cache_destroy(0)],
      [pinmalloc_cache_found=yes])])
  AC_MSG_RESULT([$pinmalloc_cache_found])
  AS_IF([test "$pinmalloc_cache_found" = yes],
    [AC_DEFINE([HAVE_PINMALLOC_CACHE], [1], [Define if pinmalloc's registration cache is there.])
     $1],
    [PINMALLOC_CACHE_LIBS=
     $2])
  AC_SUBST([PINMALLOC_CACHE_LIBS])
])

AC_DEFUN([_PINMALLOC_FIND], [
  AC_MSG_CHECKING([for pinmalloc])
  AS_CASE([$with_pinmalloc],
    [yes|check],
    [PINMALLOC_CPPFLAGS=`${PKG_CONFIG:-pkg-config} --cflags pinmalloc 2>/dev/null`
     pinmalloc_search=
     dnl pkg-config leaves out the folders that the system searches anyway.
     for pinmalloc_dir in `${PKG_CONFIG:-pkg-config} --libs-only-L pinmalloc 2>/dev/null`; do
       pinmalloc_search="$pinmalloc_search $pinmalloc_dir -Wl,-rpath,${pinmalloc_dir@%:@-L}"
     done
     _PINMALLOC_TRY([$pinmalloc_search])],
    [pinmalloc_prefix=`cd "$with_pinmalloc" 2>/dev/null && pwd`
     PINMALLOC_CPPFLAGS="-I$pinmalloc_prefix/include -I$pinmalloc_prefix/include/pinmalloc"
     for pinmalloc_dir in lib lib64 lib/`$CC -print-multiarch 2>/dev/null`; do
       pinmalloc_dir=$pinmalloc_prefix/$pinmalloc_dir
       test -n "$pinmalloc_prefix" && test -f "$pinmalloc_dir/pkgconfig/pinmalloc.pc" || continue
       _PINMALLOC_TRY([-L$pinmalloc_dir -Wl,-rpath,$pinmalloc_dir])
       test "$pinmalloc_found" = no || break
     done])
  AC_MSG_RESULT([$pinmalloc_found])
])

# _PINMALLOC_TRY(SEARCH-FLAGS)
# -u pulls the archive in, and --no-as-needed keeps the shared library. Only the archive needs more.
AC_DEFUN([_PINMALLOC_TRY], [
  pinmalloc_keep=-Wl,-u,pinmalloc_coverage,--push-state,--no-as-needed,-lpinmalloc,--pop-state
  for pinmalloc_more in "" "-ldl -lpthread -lrt" "-ljemalloc_pic -lm -ldl -lpthread -lrt"; do
    PINMALLOC_LIBS="$1 $pinmalloc_keep -lpinmalloc $pinmalloc_more"
    _PINMALLOC_LINKS([$PINMALLOC_LIBS], [pinmalloc.h], [pinmalloc_coverage()], [pinmalloc_found=yes])
    test "$pinmalloc_found" = no || break
  done
])

# _PINMALLOC_LINKS(LIBRARIES, HEADER, CALL, ACTION-IF-IT-DOES)
AC_DEFUN([_PINMALLOC_LINKS], [
  pinmalloc_saved_cppflags=$CPPFLAGS
  pinmalloc_saved_libs=$LIBS
  CPPFLAGS="$PINMALLOC_CPPFLAGS $CPPFLAGS"
  LIBS="$1 $LIBS"
  AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <pinmalloc/$2>]], [[return $3 == 0;]])], [$4])
  CPPFLAGS=$pinmalloc_saved_cppflags
  LIBS=$pinmalloc_saved_libs
])
