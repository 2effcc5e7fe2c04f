# What an MPI program gains. docs/performance.md gives the method.
registration_counter = bench/mpi/registrations.c bench/mpi/registrations.h
EXTRA_DIST += bench/mpi/solvers.py bench/mpi/solver.c $(registration_counter)
CLEANFILES += bench/mpi/solver-openmpi bench/mpi/solver-mpich

# $(call build_with_mpi,openmpi) builds the target, or nothing where that MPI is not installed.
build_with_mpi = $(AM_V_CCLD)$(MKDIR_P) $(@D) && if command -v mpicc.$1 >/dev/null; then \
    mpicc.$1 -D_GNU_SOURCE -I$(srcdir) -O2 -fno-builtin -pthread -rdynamic \
    $(filter %.c,$^) -o $@ -ldl; fi

bench/mpi/solver-openmpi bench/mpi/solver-mpich: bench/mpi/solver.c $(registration_counter)
	$(call build_with_mpi,$(subst solver-,,$(@F)))

.PHONY: bench-mpi bench-mpi-registrations
bench: bench-mpi
bench-mpi: libpinmalloc.la tools/pinmalloc bench/mpi/solver-openmpi bench/mpi/solver-mpich
	@$(AS_USER) python3 $(srcdir)/bench/mpi/solvers.py $(MPI_BENCH_FLAGS)

# Takes minutes, in a guest.
bench-mpi-registrations: libpinmalloc.la tools/pinmalloc bench/mpi/solver-openmpi
	@$(abs_srcdir)/tests/guest/run python3 $(abs_srcdir)/bench/mpi/solvers.py --registrations rxe0:1
