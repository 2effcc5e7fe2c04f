EXTRA_DIST += tests/compat/verbs/fixture.h tests/compat/verbs/programs_test.sh

if HAVE_VERBS
# Linked ahead of libibverbs, the shim works as it does when preloaded.
shim_test_libs = libpinmalloc-verbs.la libpinmalloc.la tests/libverbs_support.la $(TEST_LIBS) $(VERBS_LIBS)

check_PROGRAMS += tests/compat/verbs/control_test
VERBS_TESTS += tests/compat/verbs/control_test
tests_compat_verbs_control_test_SOURCES = tests/compat/verbs/control_test.cc
tests_compat_verbs_control_test_CXXFLAGS = $(TEST_CXXFLAGS) $(VERBS_CFLAGS)
tests_compat_verbs_control_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_compat_verbs_control_test_LDADD = $(shim_test_libs)

check_PROGRAMS += tests/compat/verbs/defaults_test
VERBS_TESTS += tests/compat/verbs/defaults_test
tests_compat_verbs_defaults_test_SOURCES = tests/compat/verbs/defaults_test.cc
tests_compat_verbs_defaults_test_CXXFLAGS = $(TEST_CXXFLAGS) $(VERBS_CFLAGS)
tests_compat_verbs_defaults_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_compat_verbs_defaults_test_LDADD = $(shim_test_libs) libpinmalloc-cache.la

check_PROGRAMS += tests/compat/verbs/registrations_test
VERBS_TESTS += tests/compat/verbs/registrations_test
tests_compat_verbs_registrations_test_SOURCES = tests/compat/verbs/registrations_test.cc
tests_compat_verbs_registrations_test_CXXFLAGS = $(TEST_CXXFLAGS) $(VERBS_CFLAGS)
tests_compat_verbs_registrations_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_compat_verbs_registrations_test_LDADD = $(shim_test_libs)

VERBS_TESTS += tests/compat/verbs/programs_test.sh
VERBS_TEST_HELPERS += tests/compat/verbs/registrations_test
endif
