AC_INIT([pinmalloc-example], [1.0])
AC_CONFIG_SRCDIR([listen.c])
AC_CONFIG_AUX_DIR([.])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC

m4_ifndef([PINMALLOC_WITH],
  [m4_fatal([pinmalloc.m4 was not found; add PREFIX/share/aclocal to ACLOCAL_PATH])])
PINMALLOC_WITH
PINMALLOC_WITH_CACHE([cache=yes], [cache=no])
AM_CONDITIONAL([CACHE], [test $cache = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
