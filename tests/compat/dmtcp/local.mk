SLOW_TESTS += tests/compat/dmtcp/checkpoints_test.sh
EXTRA_DIST += tests/compat/dmtcp/checkpoints_test.sh
check_PROGRAMS += tests/compat/dmtcp/solver tests/compat/dmtcp/caching

tests_compat_dmtcp_solver_SOURCES = tests/compat/dmtcp/solver.cc tests/compat/dmtcp/rounds.h
tests_compat_dmtcp_solver_CXXFLAGS = $(TEST_CXXFLAGS)

tests_compat_dmtcp_caching_SOURCES = tests/compat/dmtcp/caching.cc tests/compat/dmtcp/rounds.h
tests_compat_dmtcp_caching_CXXFLAGS = $(TEST_CXXFLAGS)
tests_compat_dmtcp_caching_LDFLAGS = $(TEST_LINK_FLAGS)
tests_compat_dmtcp_caching_LDADD = libpinmalloc-cache.la libpinmalloc.la
