.PHONY: bench-cache
bench: bench-cache
EXTRA_DIST += bench/cache/compare.py
cache_bench_programs =

if HAVE_UCX
if HAVE_URING
cache_bench_programs += bench/cache/with_pinmalloc bench/cache/with_ucx bench/cache/pool
EXTRA_PROGRAMS += bench/cache/with_pinmalloc bench/cache/with_ucx bench/cache/pool
CLEANFILES += $(cache_bench_programs)

bench_cache_with_pinmalloc_SOURCES = bench/cache/with_pinmalloc.cc bench/cache/workloads.h
bench_cache_with_pinmalloc_CXXFLAGS = $(AM_CXXFLAGS) $(URING_CFLAGS) -fno-builtin
bench_cache_with_pinmalloc_LDFLAGS = -no-install
bench_cache_with_pinmalloc_LDADD = libpinmalloc-cache.la libpinmalloc.la $(URING_LIBS)

bench_cache_pool_SOURCES = bench/cache/pool.cc
bench_cache_pool_CXXFLAGS = $(bench_cache_with_pinmalloc_CXXFLAGS)
bench_cache_pool_LDFLAGS = -no-install
bench_cache_pool_LDADD = libpinmalloc-cache.la libpinmalloc.la

bench_cache_with_ucx_SOURCES = bench/cache/with_ucx.cc bench/cache/workloads.h
bench_cache_with_ucx_CXXFLAGS = $(bench_cache_with_pinmalloc_CXXFLAGS) $(UCX_CFLAGS)
bench_cache_with_ucx_LDADD = $(UCX_LIBS) -lucs -lucm $(URING_LIBS)
endif
endif

bench-cache: $(cache_bench_programs)
	@if test -z '$^'; then echo '$@ is skipped: it needs libucx-dev and liburing-dev'; \
	else python3 $(srcdir)/bench/cache/compare.py bench/cache $(CACHE_BENCH_FLAGS); fi
