# PINMALLOC_COMPILER
# Requires a compiler that is new enough, and sets WARNING_FLAGS.
AC_DEFUN([PINMALLOC_COMPILER], [
  AC_LANG_PUSH([C++])
  dnl It is C++'s default, and as the last flag it would overrule the libraries' -fno-exceptions.
  CXXFLAGS=`echo " $CXXFLAGS " | sed 's/ -fexceptions / /g; s/ -fexceptions / /g; s/^ //; s/ $//'`
  pinmalloc_saved_flags=$CXXFLAGS
  CXXFLAGS="$CXXFLAGS -std=c++20"
  AC_MSG_CHECKING([whether $CXX and its C++ library are new enough])
  AC_COMPILE_IFELSE(
    [AC_LANG_PROGRAM([[#include <bit>
                       #if defined __clang__ ? __clang_major__ < 14 : __GNUC__ < 11
                       #error The compiler is too old.
                       #endif
                       constinit int width = std::countr_zero(std::bit_cast<unsigned>(8));]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     pinmalloc_version=`$CXX --version 2>/dev/null | sed 1q`
     AC_MSG_ERROR([$CXX is ${pinmalloc_version:-not installed}.
pinmalloc needs GCC 11 or later, or Clang 14 or later with the C++ library of such a GCC.
  Enterprise Linux 8: dnf install gcc-toolset-13-gcc-c++ && . /opt/rh/gcc-toolset-13/enable
  Debian and Ubuntu:  apt-get install g++
  Or name another:    configure CC=gcc-12 CXX=g++-12])])
  dnl On RISC-V, gcc before 13 leaves those on a single byte to a library.
  AC_MSG_CHECKING([whether atomic operations need libatomic])
  AC_LINK_IFELSE(
    [AC_LANG_PROGRAM([[#include <atomic>
                       std::atomic<bool> flag;]], [[return flag.exchange(true);]])],
    [AC_MSG_RESULT([no])],
    [AC_MSG_RESULT([yes])
     LIBS="-latomic $LIBS"])
  CXXFLAGS=$pinmalloc_saved_flags
  dnl This puts the small variables together, so a process touches fewer pages. gold lacks it.
  SORT_SECTIONS=-Wl,--sort-section=alignment
  pinmalloc_saved_ldflags=$LDFLAGS
  LDFLAGS="$LDFLAGS $SORT_SECTIONS"
  AC_LINK_IFELSE([AC_LANG_PROGRAM], [], [SORT_SECTIONS=])
  LDFLAGS=$pinmalloc_saved_ldflags
  AC_SUBST([SORT_SECTIONS])
  dnl An installed archive must hold machine code, which -flto leaves out unless it is asked for.
  AS_CASE(["$enable_static $CXXFLAGS"], [yes*-flto*],
    [CXXFLAGS="$CXXFLAGS -ffat-lto-objects -Werror"
     AC_MSG_CHECKING([whether $CXX takes -ffat-lto-objects])
     AC_COMPILE_IFELSE([AC_LANG_PROGRAM], [pinmalloc_fat=yes], [pinmalloc_fat=no])
     AC_MSG_RESULT([$pinmalloc_fat])
     AS_IF([test $pinmalloc_fat = yes], [CXXFLAGS="$pinmalloc_saved_flags -ffat-lto-objects"],
       [AC_MSG_ERROR([$CXX cannot build archives with -flto; add --disable-static])])])
  AC_LANG_POP([C++])

  AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
  WARNING_FLAGS="-Wall -Wextra -Wshadow"
  AS_IF([test "x$enable_werror" = xyes], [WARNING_FLAGS="$WARNING_FLAGS -Werror"])
  AC_SUBST([WARNING_FLAGS])
])
