# Every test program and script speaks TAP, so that each case is counted, and a skip gives its reason.
TEST_EXTENSIONS = .sh
LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(srcdir)/build-aux/tap-driver.sh
SH_LOG_DRIVER = $(LOG_DRIVER)
LOG_COMPILER = $(srcdir)/tests/support/in-turn
SH_LOG_COMPILER = $(LOG_COMPILER) timeout -k 5 900 bash
AM_TESTS_ENVIRONMENT = export top_srcdir='$(abs_top_srcdir)' top_builddir='$(abs_top_builddir)' \
    CC='$(CC)' CXX='$(CXX)';

# Tests that take minutes. `make check-full` runs them after those of `make check`, and then all that
# needs a build or a guest of its own.
SLOW_TESTS =
slow_tests_in_ci = tests/cross/glibc_test.sh tests/mpi/mpi_test.sh tests/packaging/installed_test.sh
.PHONY: check-full check-slow-in-ci check-beyond-ci soak
check-slow-in-ci:
	$(MAKE) $(AM_MAKEFLAGS) check TESTS='$(slow_tests_in_ci)'
check-beyond-ci:
	$(MAKE) $(AM_MAKEFLAGS) check TESTS='$(filter-out $(slow_tests_in_ci),$(SLOW_TESTS))'
check-full:
	$(MAKE) $(AM_MAKEFLAGS) check TESTS='$(strip $(TESTS) $(SLOW_TESTS))'
	$(MAKE) $(AM_MAKEFLAGS) check-under-thread
	$(MAKE) $(AM_MAKEFLAGS) check-under-address
	$(MAKE) $(AM_MAKEFLAGS) check-verbs

EXTRA_DIST += tests/support/downloads.sh tests/support/in-turn tests/support/own_network.sh tests/support/tap.sh
include tests/build/local.mk
include tests/guest/local.mk
include tests/coverage/local.mk
include tests/cross/local.mk
include tests/sanitizers.mk
include tests/bench/local.mk
include tests/malloc/random/local.mk

# Without -fno-builtin the compiler would optimise away the very calls that are tested.
TEST_CXXFLAGS = $(AM_CXXFLAGS) $(CHECK_CFLAGS) -fno-builtin
TEST_LINK_FLAGS = -no-install -Wl,--no-as-needed
# Before glibc 2.34, getaddrinfo_a has a library of its own.
TEST_LIBS = tests/libsupport.la $(CHECK_LIBS) -lanl

# Compiling a test takes longer than running it, except for the soak. _FORTIFY_SOURCE needs the optimiser.
TEST_OPTIMIZATION = $(if $(findstring _FORTIFY_SOURCE,$(CPPFLAGS) $(configured_cxxflags)),,-O0)
configured_cxxflags = @CXXFLAGS@
tests/%.o tests/%.lo: override CXXFLAGS += $(TEST_OPTIMIZATION)
tests/soak/%.o: TEST_OPTIMIZATION =

if HAVE_CHECK
include tests/support/local.mk
if MANAGER_BUNDLED
include tests/cache/local.mk
include tests/elf/local.mk
include tests/dispatch/local.mk
include tests/hooks/local.mk
include tests/malloc/black_box.mk
include tests/malloc/layers/local.mk
include tests/malloc/local.mk
include tests/faults/local.mk
include tests/fuzz/local.mk
include tests/compat/dmtcp/local.mk
include tests/compat/feeder/local.mk
include tests/compat/lam/local.mk
include tests/compat/verbs/local.mk
include tests/compat/ptmalloc/local.mk
if HAVE_UCX
include tests/compat/ucm/local.mk
endif
include tests/examples/local.mk
include tests/mpi/local.mk
include tests/packaging/local.mk
include tests/soak/local.mk
endif
include tests/base/local.mk
include tests/insight/local.mk
include tests/runtime/local.mk
include tests/tools/local.mk
endif
