SLOW_TESTS += tests/mpi/mpi_test.sh tests/mpi/all_stacks_test.sh tests/mpi/newest_test.sh \
    tests/mpi/lam_build_test.sh
VERBS_TESTS += tests/mpi/stacks_test.sh
EXTRA_DIST += tests/mpi/exchange.c tests/mpi/plugin.c tests/mpi/releases.c tests/mpi/windows.c \
    tests/mpi/mpi.sh tests/mpi/newest_test.sh tests/mpi/lam_build_test.sh tests/mpi/lam_handler.c \
    tests/mpi/all_stacks_test.sh tests/mpi/mpi_test.sh tests/mpi/stacks_test.sh

# Built here, because compiling in the guest is slow. Without Open MPI the test is skipped.
mpi_test_helpers = tests/mpi/exchange tests/mpi/releases tests/mpi/plugin.so
VERBS_TEST_HELPERS += $(mpi_test_helpers)
CLEANFILES += $(mpi_test_helpers)
tests/mpi/exchange: tests/mpi/exchange.c
	$(call build_with_mpi,openmpi)
tests/mpi/releases: tests/mpi/releases.c $(registration_counter)
	$(call build_with_mpi,openmpi)
tests/mpi/plugin.so: tests/mpi/plugin.c
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(CC) -shared -fPIC $< -o $@
