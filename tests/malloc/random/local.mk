check_PROGRAMS += tests/malloc/random/program
if MANAGER_BUNDLED
TESTS += tests/malloc/random/random_test.sh
endif
EXTRA_DIST += tests/malloc/random/random_test.sh tests/malloc/random/compare.py
tests_malloc_random_program_SOURCES = tests/malloc/random/program.cc tests/malloc/random/block.h
tests_malloc_random_program_CXXFLAGS = $(AM_CXXFLAGS) $(KEEP_ALLOCATIONS) -pthread
tests/malloc/random/%.o: TEST_OPTIMIZATION =

# For the options: make bench-random RANDOM_FLAGS=--help
.PHONY: bench-random
bench: bench-random
bench-random: libpinmalloc.la tests/malloc/random/program
	@$(AS_USER) python3 $(srcdir)/tests/malloc/random/compare.py tests/malloc/random/program \
	    .libs/libpinmalloc.so $(RANDOM_FLAGS)
