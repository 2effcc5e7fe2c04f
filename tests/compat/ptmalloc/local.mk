check_PROGRAMS += tests/compat/ptmalloc/ptmalloc_test
TESTS += tests/compat/ptmalloc/ptmalloc_test tests/compat/ptmalloc/programs_test.sh
tests_compat_ptmalloc_ptmalloc_test_SOURCES = \
    tests/compat/ptmalloc/mallinfo_test.cc \
    tests/compat/ptmalloc/mallopt_test.cc \
    tests/compat/ptmalloc/variants_test.cc
tests_compat_ptmalloc_ptmalloc_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_compat_ptmalloc_ptmalloc_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_compat_ptmalloc_ptmalloc_test_LDADD = libpinmalloc.la $(TEST_LIBS)

# The script builds these, since how they are linked is what it tests.
EXTRA_DIST += \
    tests/compat/ptmalloc/programs_test.sh \
    tests/compat/ptmalloc/deep_host.c tests/compat/ptmalloc/deep_plugin.c \
    tests/compat/ptmalloc/hook_user.c \
    tests/compat/ptmalloc/libc_handle.py tests/compat/ptmalloc/look_up.c \
    tests/compat/ptmalloc/pairs.c tests/compat/ptmalloc/probe.c
