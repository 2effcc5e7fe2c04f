# The allocator benchmark. docs/internals/benchmarks.md gives the method.
# For the runner's options: make bench-heap BENCH_FLAGS=--help
heap_bench_programs = bench/heap/workload bench/heap/probe bench/heap/measure \
    bench/heap/count-sharing bench/heap/time-calls
heap_bench_tools = $(heap_bench_programs) bench/heap/libwitness.so bench/heap/libhuge-pages.so
EXTRA_PROGRAMS += $(heap_bench_programs)
CLEANFILES += $(heap_bench_tools) bench/heap/advection bench/heap/poisson
EXTRA_DIST += bench/heap/witness.cc bench/heap/mimalloc_forward.cc bench/heap/programs \
    bench/heap/huge_pages.cc bench/heap/runner

# The compiler must not optimise away the calls that are timed.
KEEP_ALLOCATIONS = -fno-builtin-malloc -fno-builtin-calloc -fno-builtin-realloc -fno-builtin-free \
    -fno-builtin-posix_memalign

bench_heap_workload_CXXFLAGS = $(AM_CXXFLAGS) $(KEEP_ALLOCATIONS) -fsized-deallocation -pthread
bench_heap_workload_SOURCES = bench/heap/workloads/workload.h bench/heap/workloads/main.cc \
    bench/heap/workloads/containers.cc bench/heap/workloads/large.cc \
    bench/heap/workloads/small.cc bench/heap/workloads/threads.cc

bench_heap_probe_CXXFLAGS = $(bench_heap_workload_CXXFLAGS)
bench_heap_probe_SOURCES = bench/heap/workloads/main.cc bench/heap/probes/instructions.cc \
    bench/heap/probes/memory.cc

bench_heap_time_calls_CXXFLAGS = $(bench_heap_workload_CXXFLAGS) -fno-builtin
bench_heap_time_calls_SOURCES = bench/heap/calls/row.h bench/heap/calls/main.cc \
    bench/heap/calls/blocks.cc bench/heap/calls/processes.cc

# Bound at once, or the loader would write to memory that is being traced.
bench_heap_count_sharing_CXXFLAGS = $(bench_heap_workload_CXXFLAGS)
bench_heap_count_sharing_LDFLAGS = -export-dynamic -Wl,-z,now
bench_heap_count_sharing_SOURCES = bench/heap/sharing/main.cc bench/heap/sharing/tracer.cc \
    bench/heap/sharing/tracer.h

# These leave libstdc++ out, whose size would hide an allocator's.
bench_heap_measure_SOURCES = bench/heap/measure.cc
bench_heap_measure_LDFLAGS = -Wl,--as-needed

bench/heap/libwitness.so: bench/heap/witness.cc
	$(BUILD_PRELOAD) $(srcdir)/bench/heap/witness.cc $(LIBS)
bench/heap/libhuge-pages.so: bench/heap/huge_pages.cc
	$(BUILD_PRELOAD) $(srcdir)/bench/heap/huge_pages.cc
BUILD_PRELOAD = $(AM_V_CXXLD)$(MKDIR_P) $(@D) && $(CXX) $(AM_CPPFLAGS) $(AM_CXXFLAGS) $(KEEP_ALLOCATIONS) \
    $(CXXFLAGS) -fno-exceptions -fPIC -shared -Wl,--as-needed $(LDFLAGS) -o $@

HEAP_BENCH = CXX='$(CXX)' PYTHONPATH='$(abs_srcdir)/bench/heap' $(AS_USER) python3 -B -m runner

.PHONY: bench-heap bench-calls bench-footprint bench-sharing bench-tools
bench: bench-heap bench-calls bench-footprint bench-sharing
bench-tools: libpinmalloc.la $(heap_bench_tools)
bench-heap: bench-tools
	@$(HEAP_BENCH) speed $(BENCH_FLAGS)
bench-calls: bench-tools
	@$(HEAP_BENCH) calls $(BENCH_FLAGS)
bench-footprint: bench-tools
	@$(HEAP_BENCH) footprint $(BENCH_FLAGS)
bench-sharing: bench-tools
	@$(HEAP_BENCH) sharing $(BENCH_FLAGS)

# Optional peers: the newest tcmalloc and mimalloc. Once fetched, they join every run.
peers = $(abs_builddir)/bench/heap/peers
.PHONY: bench-peers
bench-peers:
	@command -v micromamba >/dev/null || { echo 'bench-peers needs micromamba' >&2; exit 1; }
	micromamba create --quiet --yes --prefix '$(peers)' --channel conda-forge gperftools mimalloc
	$(CXX) -O2 -fno-plt -fno-builtin -fcf-protection=none -fPIC -shared -Wl,--as-needed \
	    -o '$(peers)/lib/libmimalloc-forward.so' $(srcdir)/bench/heap/mimalloc_forward.cc \
	    -L'$(peers)/lib' -Wl,-rpath,'$$ORIGIN' -lmimalloc

.PHONY: distclean-bench-heap
distclean-local: distclean-bench-heap
distclean-bench-heap:
	rm -rf bench/heap/peers bench/heap/results
