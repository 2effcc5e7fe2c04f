AC_PREREQ([2.69])
AC_INIT([pinmalloc], [0.1.0])
AC_CONFIG_SRCDIR([include/pinmalloc/pinmalloc.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AC_CANONICAL_HOST
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AS_CASE([$host_os], [linux*], [], [AC_MSG_ERROR([pinmalloc runs on Linux only, not on $host_os])])

AC_PROG_CC
AC_PROG_CXX
AC_PROG_AWK
AM_PROG_AR
LT_INIT([pic-only])
dnl One set of objects serves the shared and the static libraries, so libtool need compile only once.
AS_IF([test "$enable_shared" = yes], [AC_SUBST([COMPILE_ONCE], [-shared])])
dnl Libraries find each other through $ORIGIN, and hold no absolute path, so that a prefix can be moved.
hardcode_into_libs=no
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

PINMALLOC_COMPILER

AC_ARG_ENABLE([assertions],
  [AS_HELP_STRING([--enable-assertions], [check invariants and the order of locks at run time])])
AM_CONDITIONAL([ASSERTIONS], [test "x$enable_assertions" = xyes])
PINMALLOC_SUMMARY([assertions], [${enable_assertions:-no}])

AC_SEARCH_LIBS([dlopen], [dl])
AC_SEARCH_LIBS([pthread_create], [pthread])
AC_SEARCH_LIBS([shm_open], [rt])

PINMALLOC_MEMORY_MANAGER
PINMALLOC_DEPENDENCY([CHECK], [check], [check >= 0.13], [check], [the tests])
PINMALLOC_DEPENDENCY([URING], [liburing], [liburing >= 2.2], [liburing-dev], [io_uring support])
PINMALLOC_DEPENDENCY([VERBS], [verbs], [libibverbs >= 1.12], [libibverbs-dev], [libibverbs support])
PINMALLOC_DEPENDENCY([JANSSON], [jansson], [jansson >= 2.11], [libjansson-dev], [pinmalloc report])
PINMALLOC_DEPENDENCY([DW], [libdw], [libdw], [libdw-dev], [names of functions in that report])
PINMALLOC_DEPENDENCY([FABRIC], [libfabric], [libfabric >= 1.5], [libfabric-dev], [libfabric support])
PINMALLOC_DEPENDENCY([UCX], [ucx], [ucx], [libucx-dev], [tests and benchmarks beside UCX])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
PINMALLOC_PRINT_SUMMARY
